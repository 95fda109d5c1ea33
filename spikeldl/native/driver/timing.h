/* The timed loop of `spikeldl bench`. */

enum { MOST_ROWS = 4096, MOST_TEXT = 1 << 28, LEAST_LAPS = 3 };
enum { BIN_SHIFT = 14 }; /* A lap's bin is the top of its bits as a float: to 0.2% or finer. */

typedef union { float value; uint32_t bits; } Float;
typedef struct {
    int batch, n_rows, next;
    float *rows, *answers;
    const char *lines[MOST_ROWS];
} Load;

static double now_s(int clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void *reserve(size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) fail("There is no memory for the rows to time.\n");
    return memory;
}

static double peak_memory_bytes(void) {
#ifdef __APPLE__
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss;
#else /* On Linux, getrusage also counts the parent's memory before this program replaced it. */
    static char status[8192];
    float kb = 0;
    long n = read(open("/proc/self/status", O_RDONLY), status, sizeof status - 16);
    for (const char *at = status; at < status + n; at++)
        if (at[0] == 'H' && at[1] == 'W' && at[2] == 'M' && at[3] == ':') {
            for (at += 4; is_blank(*at);) at++;
            read_number(at, &kb);
        }
    return 1024.0 * kb;
#endif
}

static void load_rows(Load *load) {
    char *text = (char *)reserve(MOST_TEXT + 2 * REACH) + REACH, *end = text;
    load->rows = reserve(sizeof(float) * MOST_ROWS * MODEL_N_FEATURES);
    load->answers = reserve(sizeof(float) * MOST_ROWS * MODEL_N_LABELS);
    for (const char *line = first_row(), *after; line; line = next_line(after)) {
        if (load->n_rows == MOST_ROWS) fail("Give at most # rows to time.\n", 1.0 * MOST_ROWS);
        after = read_row(line, load->rows + load->n_rows * MODEL_N_FEATURES);
        if (!after || after - line > text + MOST_TEXT - end) fail("These rows cannot be timed.\n");
        load->lines[load->n_rows++] = end;
        while (!load->batch && line < after) *end++ = *line++;
    }
    if (!load->n_rows || load->n_rows < load->batch) fail("Give at least one batch of rows.\n");
}

/* Makes laps of calls for `seconds`, and returns how many. Counts each in `bins`, if given. */
static double make_laps(Load *load, double seconds, int calls_per_lap, uint32_t *bins) {
    double start_s = now_s(CLOCK_MONOTONIC), lap_end_s = start_s, n_laps = 0;
    int step = load->batch ? load->batch : 1;
    for (; lap_end_s - start_s < seconds || (bins && n_laps < LEAST_LAPS); n_laps++) {
        for (int call = 0; call < calls_per_lap; call++, load->next += step) {
            if (load->next + step > load->n_rows) load->next = 0;
            const float *rows = load->rows + load->next * MODEL_N_FEATURES;
            if (load->batch) model_predict(rows, load->answers, load->batch, scratch);
            else answer(load->lines[load->next]), flush(&out);
        }
        double lap_start_s = lap_end_s;
        lap_end_s = now_s(CLOCK_MONOTONIC);
        if (bins) bins[(Float){1e9 * (lap_end_s - lap_start_s)}.bits >> BIN_SHIFT]++;
    }
    return n_laps;
}

/* Untimed calls fill `margin_s` before the window and half that after it, so that a meter which
   lags still sees only this load. A batch of 0 times the whole way from a line to its answer. */
static void time_window(int batch, double seconds, double margin_s, int calls_per_lap) {
    static Load load;
    static uint32_t bins[1 << (32 - BIN_SHIFT)];
    load.batch = batch;
    load_rows(&load);
    out.file = open("/dev/null", O_WRONLY);
    make_laps(&load, margin_s, calls_per_lap, NULL);
    double start_s = now_s(CLOCK_REALTIME), cpu_s = -now_s(CLOCK_PROCESS_CPUTIME_ID);
    double duration_s = -now_s(CLOCK_MONOTONIC);
    double n_calls = calls_per_lap * make_laps(&load, seconds, calls_per_lap, bins);
    duration_s += now_s(CLOCK_MONOTONIC), cpu_s += now_s(CLOCK_PROCESS_CPUTIME_ID);
    double end_s = now_s(CLOCK_REALTIME);
    make_laps(&load, margin_s / 2, calls_per_lap, NULL);

    out.file = 1;
    say(&out, "{\"start_s\": #, \"end_s\": #, \"duration_s\": #, ", start_s, end_s, duration_s);
    say(&out, "\"cpu_s\": #, \"n_calls\": #, ", cpu_s, n_calls);
    double peak = peak_memory_bytes();
    say(&out, peak ? "\"peak_memory_bytes\": #, \"laps_ns\": {" : "\"laps_ns\": {", peak);
    const char *comma = "";
    for (uint32_t bin = 0; bin < sizeof bins / sizeof *bins; bin++)
        if (bins[bin]) {
            Float middle = {.bits = bin << BIN_SHIFT | 1 << (BIN_SHIFT - 1)};
            say(&out, "$\"#\": #", comma, 1.0 * middle.value, 1.0 * bins[bin]);
            comma = ", ";
        }
    say(&out, "}}\n");
}
