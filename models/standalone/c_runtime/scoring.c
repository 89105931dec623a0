/* Finds a row's features, and adds up their weights and the trees. */

typedef struct { uint64_t key; double value; } term;

typedef struct {
    const lassoflow_cell *row;
    const uint64_t *ids;
    const double *id_values;
    size_t n_ids;
    double numbers[N_NUMBERS + 1], margins[N_MARGINS];
    uint64_t keys[N_FIELDS + 1];
    float *features; /* for the trees; the last stays 0 */
} scoring;

static uint64_t hashed(uint64_t key, hashing by) {
    return by.bits ? chain(key, by.salt) >> (64 - by.bits) : key;
}

static const entry *find(const table *in, uint64_t key) {
    const uint64_t mask = (UINT64_C(1) << in->bits) - 1;
    for (uint64_t at = key * GOLDEN >> (64 - in->bits); in->slots[at]; at = (at + 1) & mask)
        if (in->entries[in->slots[at] - 1].key == key) return &in->entries[in->slots[at] - 1];
    return NULL;
}

static void add_feature(scoring *s, int32_t feature, float value) {
    if (feature < 0) return; /* it counted towards a length alone */
    if (s->features) s->features[feature] = value;
    for (int k = 0; k < N_MARGINS && feature < N_WEIGHTED; k++)
        s->margins[k] += WEIGHTS[(size_t)feature * N_MARGINS + k] * value;
}

static void add_term(scoring *s, const family *f, uint64_t key, double value) {
    const entry *found = find(&f->table, hashed(hashed(key, f->hashing), f->buckets));
    if (found) add_feature(s, found->feature, (float)value);
}

static int edges_passed(const double *edges, int count, double number) {
    int passed = 0;
    for (int i = 0; i < count; i++) passed += edges[i] <= number;
    return passed;
}

/* Key 0 is the value and 1 stands for missing. Bins or steps start at 2, and codes at 2000. */
static void add_quantity(scoring *s, const family *f) {
    double number = s->numbers[f->number];
    int code = position_of(number, f->special, f->n_special);
    for (int step = 0; isnan(number) && step < f->steps_of_missing; step++)
        add_term(s, f, 2u + step, 1);
    if (isnan(number) || code >= 0) { add_term(s, f, code < 0 ? 1 : 2000u + code, 1); return; }
    double value = f->has_clip ? fmax(f->low, fmin(number, f->high)) : number;
    value = (value - f->center) / f->scale;
    if (fabs(value) > LARGEST_VALUE) value = copysign(LARGEST_VALUE, value);
    if (f->logarithmic) value = copysign(log1p(fabs(number)), number);
    if (f->scaled) add_term(s, f, 0, value);
    int passed = edges_passed(f->edges, f->n_edges, number);
    for (int step = 0; f->stepped && step < passed; step++) add_term(s, f, 2u + step, 1);
    if (!f->stepped && f->n_edges && !(f->skip_zeros && number == 0))
        add_term(s, f, 2u + passed, 1);
}

/* A missing number is NaN, and so neither at least an edge nor below it. */
static int holds(const scoring *s, const rule_check *c) {
    if (c->test == EQUALS) return (s->keys[c->of] == c->key) != c->negated;
    const double number = s->numbers[c->of];
    if (c->test == IS_MISSING) return (isnan(number) != 0) != c->negated;
    return c->negated ? number < c->edge : number >= c->edge;
}

static void add_rules(scoring *s) {
    unsigned char held[N_CHECKS + 1] = {0};
    const int *next = RULE_CHECKS;
    for (int i = 0; i < N_CHECKS; i++) held[i] = (unsigned char)holds(s, &CHECKS[i]);
    for (int i = 0; i < N_RULES; i++) {
        int all = 1;
        for (int k = 0; k < RULES[i].n_checks; k++) all &= held[*next++];
        if (all) add_feature(s, RULES[i].feature, 1);
    }
}

/* Looks for the table's byte n-grams. Most positions get no further than a small filter. */
static int add_grams(scoring *s, const family *f, span bytes) {
    const unsigned char *data = (const unsigned char *)bytes.at;
    const int dropped = 64 - f->filter_bits, unused = 64 - 8 * f->longest;
    const uint64_t factor = GOLDEN << unused; /* its low zeros push older bytes out */
    size_t *counts = calloc(1, f->table.size * sizeof *counts + ((size_t)1 << f->filter_bits));
    if (!counts) return NO_MEMORY;
    unsigned char *wanted = (unsigned char *)(counts + f->table.size);
    for (int i = 0; i < f->table.size; i++) {
        uint64_t spot = f->table.entries[i].key * factor >> dropped;
        wanted[spot] += wanted[spot] < 255;
    }
    uint64_t word = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        word = word << 8 | data[i];
        uint64_t spot = word * factor >> dropped;
        if (!wanted[spot] || i + 1 < (size_t)f->longest) continue;
        const entry *found = find(&f->table, word << unused >> unused);
        if (found && !counts[found - f->table.entries]++ && f->weighting == BINARY)
            wanted[spot] -= wanted[spot] < 255; /* once is enough */
    }
    for (int i = 0; i < f->table.size; i++) {
        const entry *own = &f->table.entries[i];
        float count = f->weighting == BINARY ? 1 : (float)counts[i];
        if (counts[i]) add_feature(s, own->feature, own->idf * count);
    }
    free(counts);
    return OK;
}

static int by_key(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b; /* terms or shifts */
    return (first > second) - (first < second);
}

static void to_unit_length(term *terms, size_t count) {
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += terms[i].value * terms[i].value;
    for (size_t i = 0; i < count && squares; i++) terms[i].value /= sqrt(squares);
}

/* Merges terms that share a key, and weights them as the family says. */
static void add_terms(scoring *s, const family *f, term *terms, size_t count) {
    const int sums = f->type == VECTOR || f->type == IDS || f->weighting != BINARY;
    size_t merged = 0, kept = 0;
    for (size_t i = 0; i < count; i++) terms[i].key = hashed(terms[i].key, f->hashing);
    qsort(terms, count, sizeof *terms, by_key);
    for (size_t i = 0; i < count; i++) {
        if (!merged || terms[merged - 1].key != terms[i].key) terms[merged++] = terms[i];
        else if (sums) terms[merged - 1].value += terms[i].value;
    }
    for (size_t i = 0; i < merged && f->weighting == SUBLINEAR; i++)
        terms[i].value = 1 + log(terms[i].value);
    if (f->weighting == SUBLINEAR || (f->normalize && f->buckets.bits))
        to_unit_length(terms, merged);
    for (size_t i = 0; i < merged; i++) { /* from here on, a key is an entry's position */
        const entry *found = find(&f->table, hashed(terms[i].key, f->buckets));
        if (!found) continue;
        terms[kept].value = (float)(terms[i].value * found->idf);
        terms[kept++].key = (uint64_t)(found - f->table.entries);
    }
    if (f->normalize && !f->buckets.bits) to_unit_length(terms, kept);
    for (size_t i = 0; i < kept; i++)
        add_feature(s, f->table.entries[terms[i].key].feature, (float)terms[i].value);
}

static size_t list_ngrams(const family *f, span bytes, term *terms) {
    size_t count = 0;
    for (size_t length = (size_t)f->shortest; length <= (size_t)f->longest; length++)
        for (size_t start = 0; start + length <= bytes.size; start++) {
            uint64_t key = length;
            for (size_t i = 0; i < length; i++) key = chain(key, bytes.at[start + i] & 0xFF);
            terms[count++] = (term){key, 1};
        }
    return count;
}

/* Lists a value less its offset, and the feature that says it is present if it has one. */
static void list_value(const family *f, term found, term *terms, size_t *count) {
    if (!found.value || isnan(found.value)) return;
    const shift *own =
        f->n_shifts ? bsearch(&found, f->shifts, f->n_shifts, sizeof *own, by_key) : NULL;
    if (own && own->has_presence) terms[(*count)++] = (term){own->presence_key, 1};
    terms[(*count)++] = (term){found.key, (float)(found.value - (own ? own->offset : 0))};
}

static int list_items(const family *f, const lassoflow_cell *list, term *terms, size_t *count) {
    static const number_reading plain = {0};
    for (size_t i = 0; i < list->size; i++) {
        lassoflow_cell position = {.type = LASSOFLOW_INTEGER, .integer = (int64_t)i};
        const lassoflow_cell *label = list->labels ? &list->labels[i] : &position;
        term found = {0, 1};
        int status;
        if (f->type == TAGS) {
            if ((status = category_key(label = &list->items[i], 0, &found.key))) return status;
            if (found.key == text_key(whole(""))) continue;
        } else if (read_number(&list->items[i], &plain, &found.value)) return REFUSED;
        if (fabs(found.value) > LARGEST_VALUE) return REFUSED;
        if ((status = category_key(label, f->ignored, &found.key))) return status;
        list_value(f, found, terms, count);
    }
    return OK;
}

static int list_ids(const scoring *s, const family *f, term *terms, size_t *count) {
    for (size_t i = 0; i < s->n_ids; i++) {
        if (fabs(s->id_values[i]) > LARGEST_VALUE) return REFUSED;
        list_value(f, (term){s->ids[i], s->id_values[i]}, terms, count);
    }
    return OK;
}

/* A family that may find any number of terms in a row. */
static int add_many(scoring *s, const family *f) {
    static const lassoflow_cell none = {.type = LASSOFLOW_NULL};
    const lassoflow_cell *cell = f->type == IDS ? &none : &s->row[f->column];
    const int is_list = cell->type == LASSOFLOW_LIST;
    char buffer[SHORT_TEXT];
    span bytes = text_of(cell, buffer);
    size_t most = is_list ? cell->size : s->n_ids, count = 0;
    int status = OK;
    if (f->type == GRAMS || f->type == NGRAMS) {
        if (is_list) return REFUSED;
        if (f->max_bytes && bytes.size > f->max_bytes) bytes.size = f->max_bytes;
        if (f->type == GRAMS) return add_grams(s, f, bytes);
        most = bytes.size * (size_t)(f->longest - f->shortest + 1);
    } else if (!is_list && !among(trimmed(bytes), MISSING_WORDS)) return REFUSED;
    term *terms = calloc((f->n_shifts ? 2 : 1) * most + 1, sizeof *terms);
    if (!terms) return NO_MEMORY;
    if (f->type == NGRAMS) count = list_ngrams(f, bytes, terms);
    else if (f->type == IDS) status = list_ids(s, f, terms, &count);
    else if (is_list) status = list_items(f, cell, terms, &count);
    add_terms(s, f, terms, count);
    free(terms);
    return status;
}

static int failure(int status, int column) { return status == REFUSED ? 1 + column : status; }

static int add_row(scoring *s) {
    int status = OK;
    for (int i = 0; i < N_NUMBERS; i++) {
        const number_reading *own = &NUMBERS[i];
        status = read_number(&s->row[own->column], own, &s->numbers[i]);
        if (status) return failure(status, own->column);
    }
    for (int i = 0; i < N_FIELDS; i++) {
        const field *own = &FIELDS[i];
        if (own->type == BIN) {
            double number = s->numbers[own->number];
            int bin = edges_passed(own->edges, own->n_edges, number);
            s->keys[i] = own->keys[isnan(number) ? own->n_edges + 1 : bin];
        } else if (own->type == LEVEL) {
            char buffer[SHORT_TEXT];
            double level = floor(s->numbers[own->number] * own->factor + 0.5);
            s->keys[i] = text_key(isnan(level) ? whole("") : integer_text((int64_t)level, buffer));
        } else if (own->type == TEXT)
            status = category_key(&s->row[own->column], own->ignored, &s->keys[i]);
        else status = date_key(&s->row[own->column], own, &s->keys[i]);
        if (status) return failure(status, own->column);
    }
    add_rules(s);
    for (int i = 0; i < N_FAMILIES; i++) {
        const family *f = &FAMILIES[i];
        if (f->type == CATEGORIES) {
            uint64_t key = s->keys[f->fields[0]];
            for (int k = 1; k < f->n_fields; k++) key = chain(key, s->keys[f->fields[k]]);
            add_term(s, f, key, 1);
        } else if (f->type == QUANTITY) add_quantity(s, f);
        else if ((status = add_many(s, f))) return failure(status, f->column);
    }
    return OK;
}

#if N_TREES
/* In single precision, as XGBoost adds them. Several trees descend at once, without branches. */
static void add_trees(scoring *s) {
    float sums[N_MARGINS];
    for (int k = 0; k < N_MARGINS; k++)
        sums[k] = LINEAR_SHARE ? (float)(LINEAR_SHARE * ((s->margins[k] - CENTER) / SCALE)) : BASE[k];
    for (int first = 0; first < N_TREES; first += TREES_AT_ONCE) {
        int32_t at[TREES_AT_ONCE];
        memcpy(at, &ROOTS[first], sizeof at);
        for (int depth = DEPTHS[first / TREES_AT_ONCE]; depth > 0; depth--)
            for (int i = 0; i < TREES_AT_ONCE; i++) {
                const node *own = &NODES[at[i]];
                float value = s->features[own->feature];
                int32_t present = own->below + (value >= own->value), is_absent = value == 0;
                at[i] = present + ((own->absent - present) & -is_absent);
            }
        for (int i = 0; i < TREES_AT_ONCE; i++) sums[OUTPUTS[first + i]] += NODES[at[i]].value;
    }
    for (int k = 0; k < N_MARGINS; k++) s->margins[k] = sums[k] * SCALE + CENTER;
}
#endif

static int find_margins(scoring *s) {
    memcpy(s->margins, INTERCEPTS, sizeof s->margins);
#if N_TREES
    if (!(s->features = calloc(N_FEATURES + 1, sizeof(float)))) return NO_MEMORY;
    int status = add_row(s);
    add_trees(s);
    free(s->features);
#else
    int status = add_row(s);
#endif
    return status;
}

#if HAS_CLASSES
static int score(scoring *s, double *probabilities) {
    double top = -INFINITY, total = 0;
    int status = find_margins(s);
    if (status) return status;
    if (N_MARGINS == 1) {
        probabilities[1] = 1 / (1 + exp(-s->margins[0]));
        probabilities[0] = 1 - probabilities[1];
        return OK;
    }
    for (int k = 0; k < N_MARGINS; k++) top = fmax(top, s->margins[k]);
    for (int k = 0; k < N_MARGINS; k++) total += probabilities[k] = exp(s->margins[k] - top);
    for (int k = 0; k < N_MARGINS; k++) probabilities[k] /= total;
    return OK;
}

int lassoflow_predict_proba(const lassoflow_cell *row, double *probabilities) {
    scoring s = {.row = row};
    return IS_SPARSE ? REFUSED : score(&s, probabilities);
}

int lassoflow_predict_proba_sparse(
    const uint64_t *ids, const double *values, size_t count, double *probabilities) {
    scoring s = {.ids = ids, .id_values = values, .n_ids = count};
    return IS_SPARSE ? score(&s, probabilities) : REFUSED;
}

int lassoflow_predict(const double *probabilities) {
    int best = 0;
    if (N_MARGINS == 1) return probabilities[1] > THRESHOLD;
    for (int k = 1; k < N_MARGINS; k++) best = probabilities[k] > probabilities[best] ? k : best;
    return best;
}
#else
static int score(scoring *s, double *prediction) {
    static const number_reading plain = {0};
    const int column = EXPOSURE_COLUMN;
    double exposure = NAN;
    int status = find_margins(s);
    if (status) return status;
    if (column >= 0 && read_number(&s->row[column], &plain, &exposure)) return 1 + column;
    if (exposure < LEAST_EXPOSURE || exposure > LARGEST_EXPOSURE) return 1 + column;
    double rate = s->margins[0];
    if (IS_LOG) rate = exp(fmax(-LARGEST_EXPONENT, fmin(rate, LARGEST_EXPONENT)));
    *prediction = isnan(exposure) ? rate : rate * exposure;
    return OK;
}

int lassoflow_predict_value(const lassoflow_cell *row, double *prediction) {
    scoring s = {.row = row};
    return IS_SPARSE ? REFUSED : score(&s, prediction);
}

int lassoflow_predict_value_sparse(
    const uint64_t *ids, const double *values, size_t count, double *prediction) {
    scoring s = {.ids = ids, .id_values = values, .n_ids = count};
    return IS_SPARSE ? score(&s, prediction) : REFUSED;
}
#endif
