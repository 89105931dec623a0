/* Reads cells as categories, numbers and dates. */

#define GOLDEN UINT64_C(0x9E3779B97F4A7C15)
#define LARGEST_NUMBER 1e30
#define LARGEST_VALUE 1e15
enum { OK, REFUSED, NO_MEMORY = -1, SHORT_TEXT = 64 };

typedef struct { const char *at; size_t size; } span;

static const char *const MISSING_WORDS[] = {
    "", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n", NULL};
static const char *const NO_DATES[] = {"nat", "0000-00-00", "0000-00-00 00:00:00", NULL};
static const char *const YES[] = {"true", "t", "yes", "y", NULL};
static const char *const NO[] = {"false", "f", "no", "n", NULL};
static const char *const TRUTHS[] = {"true", "false", NULL};
static const char *const INFINITIES[] = {
    "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", NULL};
static const char *const UTC[] = {"z", "utc", "gmt", NULL};
static const char *const WEEKDAYS[] = {"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};

/* The key of a sequence, from the key of its start and of its last item. */
static uint64_t chain(uint64_t key, uint64_t following) {
    uint64_t x = (key + 1) * GOLDEN + following;
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

static uint64_t text_key(span text) {
    uint64_t key = text.size, word = 0;
    for (size_t i = 0; i < text.size; i++) {
        word = word << 8 | (unsigned char)text.at[i];
        if (i % 8 == 7 || i + 1 == text.size) key = chain(key, word), word = 0;
    }
    return key;
}

uint64_t lassoflow_name_id(const char *name) {
    uint64_t key = UINT64_C(0xCBF29CE484222325);
    for (; *name; name++) key = (key ^ (unsigned char)*name) * UINT64_C(0x100000001B3);
    return key;
}

/* Text. <ctype.h> is not used, since it follows the locale. */

static span whole(const char *text) { return (span){text, strlen(text)}; }
static span after(span text, size_t count) { return (span){text.at + count, text.size - count}; }
static int is_digit(char c) { return c >= '0' && c <= '9'; }
static char lowered(char c) { return (char)(c >= 'A' && c <= 'Z' ? c + 32 : c); }

static span trimmed(span text) {
    while (text.size && (unsigned char)text.at[0] <= ' ') text = after(text, 1);
    while (text.size && (unsigned char)text.at[text.size - 1] <= ' ') text.size--;
    return text;
}

/* The word that the text spells in any letter case, or NULL. */
static const char *among(span text, const char *const *words) {
    for (; words && *words; words++) {
        size_t i = 0;
        while (i < text.size && (*words)[i] && lowered(text.at[i]) == (*words)[i]) i++;
        if (i == text.size && !(*words)[i]) return *words;
    }
    return NULL;
}

/* Steps over the first character if it is this one. */
static int take(span *text, char wanted) {
    int found = text->size && lowered(text->at[0]) == wanted;
    *text = after(*text, (size_t)found);
    return found;
}

/* Steps over up to `most` digits, and returns how many there were. */
static int take_digits(span *text, int most, int *value) {
    int count = 0;
    for (*value = 0; count < most && text->size && is_digit(text->at[0]); count++) {
        *value = *value < 100000 ? *value * 10 + text->at[0] - '0' : *value;
        *text = after(*text, 1);
    }
    return count;
}

static span integer_text(int64_t value, char buffer[SHORT_TEXT]) {
    char *const end = buffer + 24, *at = end;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do *--at = (char)('0' + rest % 10); while (rest /= 10);
    if (value < 0) *--at = '-';
    return (span){at, (size_t)(end - at)};
}

/* A whole number in full, and others in the fewest digits that tell them apart. */
static span number_text(double value, char buffer[SHORT_TEXT]) {
    char printed[SHORT_TEXT], *out = buffer;
    int digits = 0, power;
    if (!isfinite(value)) return whole(isnan(value) ? "" : value < 0 ? "-inf" : "inf");
    if (value == floor(value) && fabs(value) < 0x1p63) return integer_text((int64_t)value, buffer);
    do snprintf(printed, SHORT_TEXT, "%.*e", digits, value);
    while (strtod(printed, NULL) != value && ++digits < 17);
    power = atoi(strchr(printed, 'e') + 1);
    int is_plain = power >= -6 && power < 10;
    if (is_plain) snprintf(printed, SHORT_TEXT, "%.*f", digits - power, value);
    for (const char *at = printed; *at && *at != 'e'; at++) { /* the point is the locale's */
        if (is_digit(*at) || *at == '-') *out++ = *at;
        else if (out[-1] != '.') *out++ = '.';
    }
    out += is_plain ? 0 : snprintf(out, 8, "e%+d", power % 1000);
    return (span){buffer, (size_t)(out - buffer)};
}

static span text_of(const lassoflow_cell *cell, char buffer[SHORT_TEXT]) {
    if (cell->type == LASSOFLOW_INTEGER) return integer_text(cell->integer, buffer);
    if (cell->type == LASSOFLOW_NUMBER) return number_text(cell->number, buffer);
    return cell->type == LASSOFLOW_TEXT && cell->size ? (span){cell->text, cell->size} : whole("");
}

/* Numbers */

/* The value of a decimal number, or NaN for any other text. */
static double parsed(span text, int *has_exponent) {
    char digits[SHORT_TEXT]; /* without a point, which strtod would take from the locale */
    int is_negative = take(&text, '-'), count = 0, point = 0, seen = 0, exponent = 0;
    long power = 0;
    if (!is_negative) take(&text, '+');
    for (; text.size; text = after(text, 1)) {
        if (text.at[0] == '.' && !point) { point = 1; continue; }
        if (!is_digit(text.at[0])) break;
        seen = 1, power -= point;
        if (count == 40) power++;
        else if (count || text.at[0] != '0') digits[count++] = text.at[0];
    }
    if ((*has_exponent = take(&text, 'e'))) {
        int is_below = take(&text, '-');
        if (!is_below) take(&text, '+');
        seen &= take_digits(&text, 1000, &exponent) > 0;
        power += is_below ? -exponent : exponent;
    }
    if (!seen || text.size) return NAN;
    snprintf(digits + count, 23, "e%ld", power);
    return (is_negative ? -1 : 1) * (count ? strtod(digits, NULL) : 0);
}

static int position_of(double value, const double *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i] == value) return i;
    return -1;
}

static span without_unit(span text, const char *unit) {
    const char *const units[] = {unit, NULL};
    size_t size = unit ? strlen(unit) : 0;
    if (!size || size > text.size) return text;
    if (among((span){text.at, size}, units)) return trimmed(after(text, size));
    return among(after(text, text.size - size), units) ? trimmed((span){text.at, text.size - size})
                                                       : text;
}

/* Whether the text cannot be a number that a spreadsheet has formatted, such as $5 or 5-. */
static int is_word(span text) {
    int is_plain = text.at[text.size - 1] != '-';
    for (size_t i = 0; i < text.size; i++) {
        if (lowered(text.at[i]) >= 'a' && lowered(text.at[i]) <= 'z') return 1;
        is_plain &= text.at[i] && strchr("0123456789-/.:+<>=#_* ", text.at[i]);
    }
    return is_plain;
}

/* NaN stands for missing, as a word that the reading allows does. */
static int read_number(const lassoflow_cell *cell, const number_reading *own, double *value) {
    *value = cell->type == LASSOFLOW_INTEGER ? (double)cell->integer : NAN;
    if (cell->type == LASSOFLOW_NUMBER) *value = cell->number;
    if (cell->type == LASSOFLOW_LIST) return REFUSED;
    if (cell->type == LASSOFLOW_TEXT && cell->size) {
        span text = trimmed((span){cell->text, cell->size}), bare = without_unit(text, own->unit);
        int has_exponent;
        *value = parsed(bare, &has_exponent);
        if (own->boolean && (among(text, YES) || among(text, NO))) *value = among(text, YES) != NULL;
        if (among(bare, INFINITIES)) return REFUSED;
        if (isnan(*value) && !among(text, MISSING_WORDS) && !among(text, own->words)
            && !(own->lenient && is_word(text)))
            return REFUSED;
    }
    if (fabs(*value) > LARGEST_NUMBER) return REFUSED;
    if (own->has_typical && isnan(*value)) return *value = own->typical, OK;
    for (int i = 0; i < own->n_special; i++)
        if (fabs(*value - own->special[i]) <= own->tolerances[i]) return *value = own->special[i], OK;
    if (own->has_range && !isnan(*value)) *value = fmax(own->low, fmin(*value, own->high));
    return OK;
}

/* Categories */

static uint32_t take_letter(span *text) {
    uint32_t point = (unsigned char)text->at[0];
    size_t length = 1u + (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0);
    if (length > text->size) length = text->size;
    if (length > 1) point &= 0x7Fu >> length;
    for (size_t i = 1; i < length; i++) point = point << 6 | (text->at[i] & 0x3F);
    *text = after(*text, length);
    return point;
}

static char *put_letter(char *out, uint32_t point) {
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(more ? 0xFF80u >> more | point >> 6 * more : point);
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

/* What LETTERS makes of this, or 0. */
static uint32_t respelt(uint64_t from) {
    int low = 0, high = N_LETTERS;
    while (low < high) {
        int middle = (low + high) / 2;
        if (LETTERS[middle].from == from) return LETTERS[middle].to;
        if (LETTERS[middle].from < from) low = middle + 1;
        else high = middle;
    }
    return 0;
}

/* With straight apostrophes, plain spaces and composed accents. At most twice as long. */
static span typed_text(span text, int ignored, char *buffer) {
    const int lowercase = ignored & CASE;
    char *out = buffer;
    while (text.size) {
        uint32_t point = take_letter(&text), other;
        point = point == 0x2019 ? '\'' : point == 0xA0 ? ' ' : point;
        for (span rest = text; point && rest.size && rest.at[0] & 0x80; text = rest) {
            if (!(other = respelt((uint64_t)point << 32 | take_letter(&rest)))) break;
            point = other;
        }
        if (ignored & WIDTH && point >= 0xFF01 && point <= 0xFF5E) point -= 0xFEE0;
        if (lowercase && point < 0x80) point = (uint32_t)lowered((char)point);
        else if (lowercase && (other = respelt(point))) point = other;
        out = put_letter(out, point);
    }
    return (span){buffer, (size_t)(out - buffer)};
}

/* 12 for the likes of 12.00. */
static span without_zero_fraction(span text) {
    size_t point = text.size && text.at[0] == '-', end;
    while (point < text.size && is_digit(text.at[point])) point++;
    if (!point || point + 1 >= text.size || text.at[point] != '.') return text;
    for (end = point + 1; end < text.size && text.at[end] == '0';) end++;
    return (span){text.at, end == text.size ? point : text.size};
}

/* 7 for 007, +7 and 7e0. The text lies in `buffer`, and may be written over. */
static span plain_number(span text, char *buffer) {
    int has_exponent;
    double value = parsed(text, &has_exponent);
    if (isnan(value)) return text;
    if (has_exponent) {
        int is_whole = fabs(value) < 0x1p53 && value == floor(value);
        return is_whole ? integer_text((int64_t)value, buffer) : text;
    }
    while (text.size > 1 && strchr("+-0", text.at[0])) text = after(text, 1);
    if (memchr(text.at, '.', text.size))
        while (text.at[text.size - 1] == '0') text.size--;
    if (value < 0) buffer[--text.at - buffer] = '-', text.size++;
    return text;
}

static int category_key(const lassoflow_cell *cell, int ignored, uint64_t *key) {
    char spelt[SHORT_TEXT], small[2 * SHORT_TEXT], *buffer = small;
    span text = text_of(cell, spelt);
    const char *truth;
    if (cell->type == LASSOFLOW_LIST) return REFUSED;
    if (cell->type == LASSOFLOW_INTEGER) return *key = text_key(text), OK;
    if (text.size > SHORT_TEXT && !(buffer = malloc(2 * text.size))) return NO_MEMORY;
    text = trimmed(typed_text(text, ignored, buffer));
    if (ignored & STOP && text.size > 1 && text.at[text.size - 1] == '.')
        text.size -= !memchr("0123456789. ", text.at[text.size - 2], 12);
    text = without_zero_fraction(text);
    if (ignored & MISSING && among(text, MISSING_WORDS)) text = whole("");
    else if (ignored & BOOLEAN && among(text, YES)) text = whole("1");
    else if (ignored & BOOLEAN && among(text, NO)) text = whole("0");
    else if ((truth = among(text, TRUTHS))) text = whole(truth);
    else if (ignored & NUMBER) text = plain_number(text, buffer);
    *key = text_key(text);
    if (buffer != small) free(buffer);
    return OK;
}

/* Dates. Days count from 1 March of the year 0, so that a leap day ends its year. */

static int64_t days_of(int year, int month, int day) {
    year -= month < 3;
    return 365 * year + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5
        + day - 1;
}

#define EPOCH days_of(1970, 1, 1)

static int is_day(int year, int month, int day) {
    return year >= 1000 && year <= 9999 && month >= 1 && month <= 12 && day >= 1
        && days_of(year, month, day) < days_of(year + month / 12, month % 12 + 1, 1);
}

/* The seconds that a number stands for, or -1. */
static int64_t time_of_number(double number, const field *own) {
    if (own->form == DIGITS) {
        if (number < 1e7 || number >= 1e14 || number != floor(number)) return -1;
        int64_t n = (int64_t)number;
        while (n < INT64_C(1000000000000)) n *= 100; /* what is not written of the time is 0 */
        int year = (int)(n / INT64_C(10000000000)), month = (int)(n / 100000000 % 100);
        int day = (int)(n / 1000000 % 100), hour = (int)(n / 10000 % 100), minute = n / 100 % 100;
        if (!is_day(year, month, day) || hour > 23 || minute > 59 || n % 100 > 59) return -1;
        return days_of(year, month, day) * 86400 + hour * 3600 + minute * 60 + n % 100;
    }
    double seconds = own->form == DAYS ? floor(number * 86400 + 0.5) + days_of(1899, 12, 30) * 86400.
                                       : floor(number / own->factor) + EPOCH * 86400.;
    int is_time = seconds >= days_of(1000, 1, 1) * 86400. && seconds < days_of(10000, 1, 1) * 86400.;
    return is_time ? (int64_t)seconds : -1;
}

/* The seconds on the clock as written, or -1 for anything but an ISO date. `shift` then has the
   seconds by which the field's clock is ahead of that one. */
static int64_t read_date(span text, const field *own, int *shift) {
    int year, month, day, hour = 0, minute = 0, second = 0, offset = 0, zoned = 0, more;
    if (take_digits(&text, 4, &year) < 4 || !take(&text, '-') || !take_digits(&text, 2, &month)
        || !take(&text, '-') || !take_digits(&text, 2, &day) || !is_day(year, month, day))
        return -1;
    if (take(&text, 't') || take(&text, ' ')) {
        if (!take_digits(&text, 2, &hour) || !take(&text, ':') || take_digits(&text, 2, &minute) < 2
            || hour > 24 || minute > 59 || (take(&text, ':') && take_digits(&text, 2, &second) < 2)
            || (take(&text, '.') && !take_digits(&text, 1000, &more)))
            return -1;
        take(&text, ' ');
        int sign = take(&text, '-') ? -1 : take(&text, '+');
        zoned = sign || text.size;
        if (sign && take_digits(&text, 2, &offset) < 2) return -1;
        if (sign) take(&text, ':'), take_digits(&text, 2, &more);
        if (sign) offset = sign * (offset * 3600 + more * 60);
        else if (among(text, UTC)) text.size = 0;
    }
    *shift = zoned && own->has_zone ? own->zone - offset : 0;
    return text.size ? -1 : days_of(year, month, day) * 86400 + hour * 3600 + minute * 60 + second;
}

static int date_key(const lassoflow_cell *cell, const field *own, uint64_t *key) {
    char buffer[SHORT_TEXT];
    span text = trimmed(text_of(cell, buffer));
    if (cell->type == LASSOFLOW_LIST) return REFUSED;
    int has_exponent, shift = 0;
    double number = own->form ? parsed(text, &has_exponent) : NAN;
    int64_t seconds = isnan(number) ? read_date(text, own, &shift) : time_of_number(number, own);
    double day_as_written = (double)(seconds / 86400 - EPOCH);
    *key = text_key(whole(""));
    if (among(text, own->words) || position_of(number, own->codes, own->n_codes) >= 0) return OK;
    if (seconds < 0) return among(text, MISSING_WORDS) || among(text, NO_DATES) ? OK : REFUSED;
    if (position_of(day_as_written, own->placeholders, own->n_placeholders) >= 0) return OK;
    int64_t days = (seconds += shift) / 86400;
    int year = (int)(days * 400 / 146097) + 1;
    while (days_of(year, 3, 1) > days) year--;
    int month = (int)((5 * (days - days_of(year, 3, 1)) + 2) / 153 + 2) % 12 + 1;
    year += month < 3;
    int day = (int)(days - days_of(year, month, 1)) + 1;
    switch (own->type) {
    case YEAR: text = integer_text(year, buffer); break;
    case MONTH: text = integer_text(month, buffer); break;
    case DAY: text = integer_text(day, buffer); break;
    case HOUR: text = integer_text(seconds / 3600 % 24, buffer); break;
    case WEEKDAY: text = whole(WEEKDAYS[(days + 2) % 7]); break;
    default: snprintf(buffer, SHORT_TEXT, "%04d-%02d-%02d", year, month, day), text = whole(buffer);
    }
    return *key = text_key(text), OK;
}
