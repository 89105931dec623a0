/* The types in which the model's description is written. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The respellings that may be ignored. */
enum { CASE = 1, NUMBER = 2, MISSING = 4, BOOLEAN = 8, STOP = 16, WIDTH = 32 };
enum { NO_FORM, DIGITS, DAYS, TICKS }; /* how a number stands for a time */
enum { TEXT, BIN, LEVEL, YEAR, MONTH, DAY, WEEKDAY, HOUR, DATE };
enum { CATEGORIES, QUANTITY, NGRAMS, GRAMS, VECTOR, TAGS, IDS };
enum { AT_LEAST, IS_MISSING, EQUALS };
enum { BINARY, COUNT, TFIDF, SUBLINEAR };

typedef struct {
    int column, lenient, boolean, has_range, has_typical, n_special, n_tolerances;
    const char *const *words; /* those that count as missing, and then NULL */
    const char *unit;
    const double *special, *tolerances;
    double low, high, typical;
} number_reading;

typedef struct {
    int type, column, ignored, has_zone, zone, number, n_edges, form, n_codes, n_placeholders;
    const double *edges, *codes, *placeholders;
    const char *const *words;
    double factor; /* the levels in a unit, or the ticks in a second */
    const uint64_t *keys; /* of the bins, and last of a missing number */
} field;

typedef struct { uint64_t key; int32_t feature; float idf; } entry;

/* Open addressing. A slot holds 1 + the position of an entry, or 0. */
typedef struct { const entry *entries; const int32_t *slots; int size, bits; } table;

typedef struct { uint64_t salt; int bits; } hashing;

/* Sorted by key. The offset is subtracted before the key's value is rounded to a float. */
typedef struct { uint64_t key, presence_key; double offset; int has_presence; } shift;

typedef struct {
    int type, weighting, normalize, column, ignored;
    table table;
    hashing hashing, buckets;
    int n_fields, n_edges, number, scaled, logarithmic, skip_zeros, stepped, has_clip, n_special;
    int steps_of_missing;
    const int *fields;
    const double *edges, *special;
    double center, scale, low, high;
    int shortest, longest, filter_bits;
    size_t max_bytes; /* 0 for no limit */
    const shift *shifts;
    size_t n_shifts;
} family;

/* It tests a number or, with EQUALS, a field. */
typedef struct { int test, of, negated; double edge; uint64_t key; } rule_check;

/* The positions of its checks follow those of the rule before it, in RULE_CHECKS. */
typedef struct { int32_t feature; int n_checks; } rule;

/* Its children are `below` and the next node. A leaf leads to itself, and holds its value. */
typedef struct { int32_t feature; float value; int32_t below, absent; } node;

/* Sorted by `from`: a capital, or a letter << 32 | the accent after it. */
typedef struct { uint64_t from; uint32_t to; } letter;
