/* A lassoflow model in C99. Link it with libm. It keeps no state, so threads may share it.
 *
 * For the declarations alone, define LASSOFLOW_DECLARATIONS_ONLY and include this file.
 */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    LASSOFLOW_NULL,
    LASSOFLOW_NUMBER,
    LASSOFLOW_INTEGER,
    LASSOFLOW_TEXT, /* `size` bytes: UTF-8, an ISO date, or a file's content */
    LASSOFLOW_LIST  /* `size` items; a map of numbers has as many labels */
} lassoflow_type;

typedef struct lassoflow_cell {
    lassoflow_type type;
    double number;
    int64_t integer;
    const char *text;
    size_t size;
    const struct lassoflow_cell *items, *labels;
} lassoflow_cell;

extern const int lassoflow_n_columns, lassoflow_n_classes;
extern const char *const lassoflow_columns[];
extern const char *const lassoflow_classes[];

/* For a model of classes. Takes a cell for each column, and writes a probability for each class.
 * Returns 0, or 1 + the position of a cell that its column cannot take, or -1 if memory ran out. */
int lassoflow_predict_proba(const lassoflow_cell *row, double *probabilities);

/* The same for a model of numbered features. It returns 1 for a value that is too large. */
int lassoflow_predict_proba_sparse(
    const uint64_t *ids, const double *values, size_t count, double *probabilities);

/* The position of the predicted class. */
int lassoflow_predict(const double *probabilities);

/* A model of a number has no classes, and defines these two in place of the three above. They write
 * the expected value for the row's exposure. A null exposure counts as one unit. */
int lassoflow_predict_value(const lassoflow_cell *row, double *prediction);
int lassoflow_predict_value_sparse(
    const uint64_t *ids, const double *values, size_t count, double *prediction);

/* The id of a Vowpal Wabbit feature, such as "namespace^word". */
uint64_t lassoflow_name_id(const char *name);

#ifdef __cplusplus
}
#endif
