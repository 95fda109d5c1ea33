/* Lines in, text out, and cells of comma-separated text. */

enum { CHUNK = 1 << 16, LONGEST_LINE = 1 << 24 };

typedef struct { const char *start, *end; bool is_quoted; } Cell;
typedef struct { int file; char *end, text[CHUNK + 64]; } Output;

static Output out, errors;
static double line_number;

static void flush(Output *to) {
    for (char *at = to->text; at < to->end;) {
        long n = write(to->file, at, to->end - at);
        if (n <= 0) {
            static const char PROBLEM[] = "stream: The output cannot be written.\n";
            (void)!write(2, PROBLEM, sizeof PROBLEM - 1), _exit(1);
        }
        at += n;
    }
    to->end = to->text;
}

/* Returns where up to 64 more characters may go. */
static inline char *room(Output *to) {
    if (to->end > to->text + CHUNK) flush(to);
    return to->end;
}

static inline void put(Output *to, char c) { *room(to) = c, to->end++; }

static Cell cell_of(const char *text) {
    Cell cell = {text, text, false};
    while (*cell.end) cell.end++;
    return cell;
}

/* In `form`, # stands for a double, $ for a string and @ for a Cell, which is the user's text. */
static void say(Output *to, const char *form, ...) {
    va_list values;
    for (va_start(values, form); *form; form++) {
        if (*form == '#') to->end = write_number(room(to), va_arg(values, double));
        else if (*form == '$') for (char *c = va_arg(values, char *); *c; c++) put(to, *c);
        else if (*form == '@') {
            Cell cell = va_arg(values, Cell);
            put(to, '\'');
            for (const char *c = cell.start; c < cell.end && c < cell.start + 60; c++)
                put(to, (unsigned char)*c < ' ' || *c == 127 ? '?' : *c);
            put(to, '\'');
        } else put(to, *form);
    }
    va_end(values);
}

#define fail(...) (say(&errors, "stream: " __VA_ARGS__), flush(&out), flush(&errors), _exit(1))

static inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

/* Cuts out a cell, less blanks and quotes. Returns the comma or newline after it, or NULL if its
   quotes do not pair up. */
static const char *cut_cell(const char *at, Cell *cell) {
    while (is_blank(*at)) at++;
    cell->start = at += cell->is_quoted = *at == '"';
    if (cell->is_quoted) {
        for (; *at != '"' || at[1] == '"'; at += 1 + (*at == '"'))
            if (*at == '\n') return NULL;
        for (cell->end = at++; is_blank(*at);) at++;
    } else {
        while (*at != ',' && *at != '\n') at++;
        cell->end = at;
    }
    while (cell->start < cell->end && is_blank(cell->start[0])) cell->start++;
    while (cell->start < cell->end && is_blank(cell->end[-1])) cell->end--;
    return *at == ',' || *at == '\n' ? at : NULL;
}

static const char *line_after(const char *at) {
    while (*at++ != '\n') {}
    return at;
}

/* Returns the next line of standard input that is not blank, or NULL. `at` is where the caller
   left off, or NULL at first. All answers so far are sent before any wait for input. */
static const char *next_line(const char *at) {
    static char buffer[LONGEST_LINE + CHUNK + 2 * REACH]; /* Only its used pages cost memory. */
    static char *input = buffer + REACH, *lines_end, *end;
    static bool has_ended;
    if (!at) at = lines_end = end = input;
    for (;;) {
        while (at < lines_end) {
            if (!line_number++ && at[0] == '\xEF' && at[1] == '\xBB' && at[2] == '\xBF') at += 3;
            while (is_blank(*at)) at++;
            if (*at != '\n') return at;
            at++;
        }
        flush(&errors), flush(&out);
        if (has_ended) return NULL;
        char *kept = input;
        while (at < end) *kept++ = *at++;
        for (at = lines_end = input, end = kept; lines_end == input && !has_ended;) {
            /* The middle of an endless line is dropped, and this mark gets it refused. */
            if (end > input + LONGEST_LINE) input[0] = 0, end = input + 1;
            char *fresh = end;
            long n = read(0, fresh, CHUNK);
            if (n < 0) fail("Standard input cannot be read.\n");
            if ((has_ended = !n)) fresh[n++] = '\n';
            for (char *c = end += n; c > fresh && lines_end == input; c--)
                if (c[-1] == '\n') lines_end = c;
        }
    }
}
