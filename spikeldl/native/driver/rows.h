/* From a header to the model's columns, and from a line to its features. */

enum { MOST_COLUMNS = 1 << 18, NONE = -1, AMBIGUOUS = -2 };
/* How names are compared: as they are, in any letter case, or without spacing and joining marks. */
typedef enum { EXACT, ANY_CASE, LOOSE } Match;
/* The lists in which a name is looked up. Each feature's number is the list of its categories. */
enum { FEATURES = -1, LABELS = -2, NUMBER_GAPS = -3, CATEGORY_GAPS = -4, TRUTHS = -5 };

static int n_columns, feature_in[MOST_COLUMNS];
static struct Slot { uint64_t key; int index; } slots[N_SLOTS];

static bool is_joining(char c) {
    return is_blank(c) || c == '_' || c == '.' || c == ':' || c == '\'' || c == '-';
}

/* Names are known by a 64-bit hash, in a table that is never more than half full. */
static struct Slot *slot_of(int list, Cell name, Match match, bool claim) {
    uint64_t key = (3ull * (list + 6) + match) * 0x9E3779B97F4A7C15;
    char before = 0;
    for (const char *at = name.start; at < name.end; at += 1 + (name.is_quoted && *at == '"')) {
        char c = match != EXACT && *at >= 'A' && *at <= 'Z' ? *at + 32 : *at;
        if (match == LOOSE && is_joining(c)) { /* But 1.5 is not 15, nor is -5 the same as 5. */
            if (!is_digit(at[1]) || !(is_digit(before) || (!before && c == '-'))) continue;
            c = ' ';
        }
        key = (key ^ (unsigned char)(before = c)) * 0x9E3779B97F4A7C15, key ^= key >> 32;
    }
    struct Slot *slot = &slots[key % N_SLOTS];
    while (slot->key && slot->key != key) slot = &slots[(slot - slots + 1u) % N_SLOTS];
    if (claim && !slot->key) slot->key = key, slot->index = NONE;
    return slot;
}

static int find(int list, Cell name, Match match) {
    struct Slot *slot = slot_of(list, name, match, false);
    return slot->key && slot->index >= 0 ? slot->index : NONE;
}

static void learn(int list, const char *const *names, Match match) {
    for (int index = 0; names && names[index]; index++) {
        struct Slot *slot = slot_of(list, cell_of(names[index]), match, true);
        slot->index = slot->index == NONE ? index : AMBIGUOUS;
    }
}

static void learn_names(void) {
    learn(FEATURES, model_feature_names, EXACT), learn(FEATURES, model_feature_names, LOOSE);
    learn(LABELS, model_label_names, LOOSE), learn(TRUTHS, TRUTH_WORDS, ANY_CASE);
    learn(NUMBER_GAPS, NUMBER_GAP_WORDS, ANY_CASE);
    learn(CATEGORY_GAPS, CATEGORY_GAP_WORDS, ANY_CASE);
    for (int feature = 0; feature < MODEL_N_FEATURES; feature++) {
        learn(feature, model_categories[feature], EXACT);
        learn(feature, model_categories[feature], ANY_CASE);
        feature_in[n_columns++] = feature;
    }
}

/* Returns what is wrong with `cell` as a value of `feature`, or NULL. */
static const char *read_cell(Cell cell, int feature, float *value) {
    int index;
    if (model_categories[feature]) {
        if ((index = find(feature, cell, EXACT)) == NONE) index = find(feature, cell, ANY_CASE);
        if (index != NONE) return *value = index, NULL;
        if (find(CATEGORY_GAPS, cell, ANY_CASE) == NONE) return "is not one of its categories";
    } else {
        if (read_number(cell.start, value) == cell.end)
            return __builtin_isfinite(*value) ? NULL : "is too large";
        index = find(TRUTHS, cell, ANY_CASE);
        if (index != NONE) return *value = TRUTH_VALUES[index], NULL;
        if (find(NUMBER_GAPS, cell, ANY_CASE) == NONE) return "is not a number";
    }
    *value = __builtin_nanf("");
    return model_may_be_missing[feature] ? NULL : "is a gap, but this column had none in training";
}

#define refuse(form, ...) \
    (say(&errors, "standard input, row #" form ".\n", line_number, ##__VA_ARGS__), NULL)

/* Returns the start of the next line, or NULL once it has said what is wrong with this one. */
static const char *read_row(const char *line, float *features) {
    if (!*line) return refuse(": it is over 16 MB long, or is not UTF-8 text");
    const char *at = line, *problem = NULL;
    int column = 0, faulty = 0, n_extra = 0;
    Cell cell, faulty_cell = {0};
    do {
        int feature = column < n_columns ? feature_in[column] : NONE;
        if (feature != NONE && !model_categories[feature]) { /* Most cells are just a number. */
            float *value = &features[feature];
            const char *end = read_short_number(at, value);
            if (!end && (end = read_number(at, value)) && !__builtin_isfinite(*value)) end = NULL;
            if (end && *end == ',') {
                at = end;
                continue;
            }
        }
        if (!(at = cut_cell(at, &cell))) return refuse(": its quotation marks do not pair up");
        n_extra += column >= n_columns && cell.start < cell.end; /* Loggers end on a comma. */
        if (feature != NONE && !problem && (problem = read_cell(cell, feature, &features[feature])))
            faulty = column, faulty_cell = cell;
    } while (column++, *at++ == ',');

    if (column < n_columns || n_extra)
        return refuse(": it has # comma-separated cells, not #", 1.0 * column, 1.0 * n_columns);
    if (!problem) return at;
    const char *name = model_feature_names[feature_in[faulty]];
    return name ? refuse(", column @: @ $", cell_of(name), faulty_cell, problem)
                : refuse(", column #: @ $", faulty + 1.0, faulty_cell, problem);
}

/* Warns once of a value so far from all in training that its unit or column is probably wrong. */
static void check_range(const float *features) {
    static bool has_warned;
    int n_far = 0, feature = 0;
#define IS_FAR(at) ((features[at] < FAR[0][at]) | (features[at] > FAR[1][at]))
    if (has_warned) return;
    for (int at = 0; at < MODEL_N_FEATURES; at++) n_far += IS_FAR(at);
    if (!(has_warned = n_far)) return;
    while (!IS_FAR(feature)) feature++;
    const char *name = model_feature_names[feature];
    say(&errors, "standard input, row #, ", line_number);
    name ? say(&errors, "column @", cell_of(name)) : say(&errors, "feature #", feature + 1.0);
    say(&errors, ": the value is far outside the range of training, and counts as its edge. "
                 "Check the unit and the order of the columns.\n");
}

/* Notes in `column_of` where each feature's name stands, from 1. Exact spelling wins. Returns how
   many were found; `twice` gets a column that repeats another. */
static int find_features(const Cell *cells, int n, int *column_of, int *twice) {
    int n_found = 0;
    for (Match match = EXACT; match <= LOOSE; match += LOOSE)
        for (int column = 0; column < n; column++) {
            int feature = find(FEATURES, cells[column], match);
            if (feature == NONE || (match == LOOSE && find(FEATURES, cells[column], EXACT) != NONE))
                continue;
            int earlier = column_of[feature];
            if (!earlier) column_of[feature] = column + 1, n_found++;
            else if (match == EXACT || find(FEATURES, cells[earlier - 1], EXACT) == NONE)
                *twice = column;
        }
    return n_found;
}

/* A header has a feature's name, or text and no numbers. Anything else is a row, if a bad one. */
static bool looks_like_header(const Cell *cells, int n) {
    int n_numbers = 0, n_counting = 0, n_texts = 0;
    for (int column = 0; column < n; column++) {
        Cell cell = cells[column];
        float value;
        if (read_number(cell.start, &value) == cell.end) n_numbers++, n_counting += value == column;
        else if (column >= MODEL_N_FEATURES || read_cell(cell, column, &value)) {
            if (find(FEATURES, cell, LOOSE) != NONE) return true;
            n_texts += find(NUMBER_GAPS, cell, ANY_CASE) == NONE;
        }
    }
    if (n_counting == n && n > 3) fail("The first row, 0,1,2,…, may be a header. Remove it.\n");
    return n_texts && !n_numbers;
}

/* If `line` is a header, takes the columns from it and returns true. */
static bool read_header(const char *line) {
    static Cell cells[MOST_COLUMNS];
    static int column_of[MODEL_N_FEATURES];
    int n = 0, twice = NONE;
    /* numpy begins a header with "# ". */
    for (const char *at = line + (line[0] == '#' && line[1] == ' '); !n || *at++ == ','; n++)
        if (n == MOST_COLUMNS || !(at = cut_cell(at, &cells[n]))) return false;
    int n_found = find_features(cells, n, column_of, &twice);
    if (n_found < MODEL_N_FEATURES && !looks_like_header(cells, n)) return false;

    for (n_columns = 0; n_columns < n; n_columns++) feature_in[n_columns] = NONE;
    if (!model_feature_names[0]) { /* By position, less the labels and an index without a name. */
        for (int at = 0; at < n; at++)
            if (cells[at].start < cells[at].end && find(LABELS, cells[at], LOOSE) == NONE)
                feature_in[at] = n_found++;
        if (n_found != MODEL_N_FEATURES)
            fail("The header has # comma-separated feature columns, but the model takes #, by "
                 "position. Give just those.\n", 1.0 * n_found, 1.0 * MODEL_N_FEATURES);
        return true;
    }
    if (twice != NONE) fail("The header has the column @ twice. Rename one.\n", cells[twice]);
    for (int feature = 0; feature < MODEL_N_FEATURES; feature++) {
        Cell name = cell_of(model_feature_names[feature]);
        if (!column_of[feature])
            fail("The header has no column @ among its #, which begin with @. Give UTF-8 text "
                 "with commas, and no title.\n", name, 1.0 * n, cells[0]);
        feature_in[column_of[feature] - 1] = feature;
    }
    return true;
}

/* Returns the first line of data, or NULL. */
static const char *first_row(void) {
    learn_names();
    const char *line = next_line(NULL);
    if (!line) fail("Standard input is empty.\n");
    return *line && read_header(line) ? next_line(line_after(line)) : line;
}
