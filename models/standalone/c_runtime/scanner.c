/* With -DLASSOFLOW_MAIN, a program that prints path,score for each file that it is given. */

#ifdef LASSOFLOW_MAIN
#include <errno.h>

/* Reads up to MOST_BYTES, or all if that is 0. The buffer grows, and serves the next file too. */
static int read_file(const char *path, char **buffer, size_t *room, size_t *size) {
    FILE *file = fopen(path, "rb");
    int failed = !file;
    for (*size = 0; !failed && !feof(file) && (!MOST_BYTES || *size != MOST_BYTES);) {
        if (*size == *room) {
            size_t wanted = 2 * *room + 65536;
            if (MOST_BYTES && wanted > MOST_BYTES) wanted = MOST_BYTES;
            char *larger = realloc(*buffer, wanted);
            if ((failed = !larger)) break;
            *buffer = larger, *room = wanted;
        }
        *size += fread(*buffer + *size, 1, *room - *size, file);
        failed = ferror(file);
    }
    int cause = errno;
    if (file) fclose(file);
    errno = cause;
    return failed;
}

/* As a cell of CSV that no spreadsheet takes for a formula. */
static void print_path(const char *path) {
    const int quoted = strpbrk(path, ",;\"\t\r\n") != NULL;
    if (quoted) putchar('"');
    if (strchr("=+-@ \t\r", path[0])) fputs("./", stdout);
    for (; *path; path++) {
        if (*path == '"') putchar('"');
        putchar(*path);
    }
    if (quoted) putchar('"');
}

/* The probability of the positive or the likeliest class, or else the expected value. */
static int score_file(const lassoflow_cell *content, double *result) {
#if HAS_CLASSES
    double probabilities[N_MARGINS + 1];
    int status = lassoflow_predict_proba(content, probabilities);
    if (!status) *result = probabilities[N_MARGINS == 1 ? 1 : lassoflow_predict(probabilities)];
    return status;
#else
    return lassoflow_predict_value(content, result);
#endif
}

int main(int argc, char **argv) {
    char *buffer = NULL;
    size_t room = 0;
    int failed = 0;
    if (argc < 2) return fputs("usage: give the names of the files to score\n", stderr), 2;
    for (int i = 1; i < argc; i++) {
        lassoflow_cell cell = {.type = LASSOFLOW_TEXT};
        double result = 0;
        int status = read_file(argv[i], &buffer, &room, &cell.size);
        cell.text = buffer;
        if (status || score_file(&cell, &result)) {
            perror(argv[i]), failed = 1;
            continue;
        }
        print_path(argv[i]);
        printf(",%.9g\n", result);
    }
    free(buffer);
    return failed | (fflush(stdout) != 0);
}
#endif
