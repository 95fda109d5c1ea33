/* Answers comma-separated rows with a compiled model. `answer` is all that a program of your own
   needs of it; the headers beside this file read and write the text. */

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "model.h"
#include "constants.h" /* Generated too: the check rows and the output's header. */
#include "system.h"
#include "numbers.h"
#include "text.h"
#include "rows.h"

static char scratch[MODEL_SCRATCH_BYTES];
static float features[MODEL_N_FEATURES], distribution[MODEL_N_LABELS];
static double n_refused;

/* Answers one line, with empty cells if it is refused. Returns the start of the next. */
static const char *answer(const char *line) {
    const char *next = read_row(line, features);
    if (next && model_predict(features, distribution, 1, scratch) != 0)
        next = refuse(": the model refuses it");
    if (next) check_range(features);
    for (int label = 0; label < MODEL_N_LABELS; label++) {
        if (next) out.end = write_degree(room(&out), distribution[label]);
        put(&out, label + 1 < MODEL_N_LABELS ? ',' : '\n');
    }
    n_refused += !next;
    return next ? next : line_after(line);
}

static void answer_all(void) {
    double n_rows = 0;
    const char *line = first_row();
    say(&out, "$", OUTPUT_HEADER);
    for (; line; n_rows++) line = next_line(answer(line));
    if (n_refused) fail("# of # rows got no answer.\n", n_refused, n_rows);
}

static void check(void) {
    if (!N_CHECK_ROWS) fail("There are no check rows. Compile from a model file.\n");
    for (int row = 0; row < N_CHECK_ROWS; row++) {
        int status = model_predict(CHECK_ROWS[row], distribution, 1, scratch);
        for (int label = 0; label < MODEL_N_LABELS; label++) {
            float gap = __builtin_fabsf(distribution[label] - CHECK_OUTPUTS[row][label]);
            if (status || !(gap <= TOLERANCE))
                fail("Check row # fails on this CPU. Compile the model again.\n", row + 1.0);
        }
    }
    say(&out, "The # check rows pass.\n", 1.0 * N_CHECK_ROWS);
}

#include "timing.h"

static bool is_word(const char *word, const char *wanted) {
    while (*word && *word == *wanted) word++, wanted++;
    return *word == *wanted;
}

static bool read_argument(const char *word, float *value) {
    return read_number(word, value) == cell_of(word).end && *value >= 0 && *value <= 1e9;
}

int main(int argc, char **argv) {
    out.file = 1, out.end = out.text, errors.file = 2, errors.end = errors.text;
    float settings[4];
    int n = 0, status = 0;
    while (n < 4 && n + 2 < argc && read_argument(argv[n + 2], &settings[n])) n++;

    if (argc == 1 || (argc == 2 && is_word(argv[1], "-"))) answer_all();
    else if (argc == 2 && is_word(argv[1], "--check")) check();
    else if (argc == 2 && is_word(argv[1], "--clock")) say(&out, "#\n", now_s(CLOCK_REALTIME));
    else if (argc == 6 && is_word(argv[1], "--time") && n == 4 && settings[3] >= 1)
        time_window(settings[0], settings[1], settings[2], settings[3]);
    else {
        status = is_word(argv[1], "--help") ? 0 : 2;
        say(status ? &errors : &out,
            "usage: stream < ROWS.csv    answer comma-separated rows, each as it arrives\n"
            "       stream --check       run the model's check rows\n"
            "       stream --clock       print the time, in seconds\n"
            "       stream --time BATCH SECONDS MARGIN_S CALLS_PER_LAP < ROWS.csv\n");
    }
    flush(&out), flush(&errors);
    return status;
}
