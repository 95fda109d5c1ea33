/* Numbers from text and to text, digit for digit as Python reads and writes them. */

static const double POWERS[] = {
    1e-22, 1e-21, 1e-20, 1e-19, 1e-18, 1e-17, 1e-16, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11,
    1e-10, 1e-9,  1e-8,  1e-7,  1e-6,  1e-5,  1e-4,  1e-3,  1e-2,  1e-1,  1e0,   1e1,
    1e2,   1e3,   1e4,   1e5,   1e6,   1e7,   1e8,   1e9,   1e10,  1e11,  1e12,  1e13,
    1e14,  1e15,  1e16,  1e17,  1e18,  1e19,  1e20,  1e21,  1e22};

static inline bool is_digit(char c) { return (unsigned char)(c - '0') < 10; }

static inline double times_ten_to(double value, long power) {
    for (; power < -22 && value > 0; power += 22) value *= 1e-22;
    for (; power > 22 && value < 1e40 && value > 0; power -= 22) value *= 1e22;
    return -22 <= power && power <= 22 ? value * POWERS[22 + power] : value;
}

/* Rounds digits that lie almost half-way between two floats. Python rounds them to a double first,
   so all that is within half a double's step of the middle counts as a tie. */
static float break_tie(const char *at, const char *end, float low, float high) {
    union { double value; uint64_t bits; } middle = {((double)low + high) / 2};
    int side = (float)middle.value == low ? 1 : -1, twos = (int)(middle.bits >> 52) - 1076;
    uint64_t odd = 2 * ((middle.bits << 12 >> 12) | 1ull << 52) + side;

    /* The tie ends at odd · 2^twos, whose digits are those of odd · 5^-twos if twos is negative.
       Work them out, last first, and compare them with the text's. */
    uint8_t digits[200];
    int n = 0;
    for (int bit = 53; bit >= (twos < 0 ? twos : -twos); bit--) {
        unsigned carry = bit >= 0 ? odd >> bit & 1 : 0, factor = bit < 0 && twos < 0 ? 5 : 2;
        for (int i = 0; i < n; i++, carry /= 10) digits[i] = (carry += factor * digits[i]) % 10;
        if (carry) digits[n++] = carry;
    }
    int order = 0;
    while (*at == '0' || *at == '.') at++;
    while (!order && (at < end || n)) {
        if (at < end && *at == '.') at++;
        else order = (at < end ? *at++ - '0' : 0) - (n ? digits[--n] : 0);
    }
    return order * side <= 0 ? (float)middle.value : side > 0 ? high : low;
}

/* Reads a decimal number, which may overflow to infinity. Returns its end, or NULL for none. */
static const char *read_number(const char *at, float *value) {
    bool is_negative = *at == '-';
    const char *first = at += is_negative | (*at == '+');
    uint64_t whole = 0;
    while (is_digit(*at)) whole = 10 * whole + (*at++ - '0');
    long n_digits = at - first, power = 0;
    if (*at == '.') {
        const char *fraction = ++at;
        while (is_digit(*at)) whole = 10 * whole + (*at++ - '0');
        n_digits -= power = fraction - at;
    }
    if (!n_digits) return NULL;
    const char *last = at;
    if ((*at | 32) == 'e') {
        long sign = *++at == '-' ? -1 : 1, exponent = 0;
        if (!is_digit(*(at += *at == '-' || *at == '+'))) return NULL;
        for (; is_digit(*at); at++)
            if (exponent < 100000000) exponent = 10 * exponent + (*at - '0');
        power += sign * exponent;
    }
    if (n_digits > 19) { /* They overflowed, so take only those that matter. */
        whole = 0;
        for (const char *digit = first; digit < last; digit++) {
            if (*digit == '.') continue;
            if (whole < 1000000000000000000) whole = 10 * whole + (*digit - '0');
            else power++;
        }
    }
    double near = times_ten_to((uint32_t)(whole >> 32) * 0x1p32 + (uint32_t)whole, power);
    float low = near * (1 - 0x1p-48), high = near * (1 + 0x1p-48);
    if (low != high && high <= __FLT_MAX__) high = break_tie(first, last, low, high);
    *value = (1 - 2 * is_negative) * high;
    return at;
}

enum { REACH = 32 }; /* How far to either side of its text `read_short_number` may look. */

#if UINTPTR_MAX > UINT32_MAX
typedef uint8_t Bytes __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint16_t Pairs __attribute__((vector_size(16)));
typedef uint32_t Quads __attribute__((vector_size(16)));
typedef uint64_t Halves __attribute__((vector_size(16)));

static inline int before_comma(Bytes text) {
#ifdef __SSE2__
    typedef char Chars __attribute__((vector_size(16)));
    return __builtin_ctz(__builtin_ia32_pmovmskb128((Chars)(text == ',')) | 1 << 16);
#else /* Half a byte for each character. */
    typedef uint8_t Nibbles __attribute__((vector_size(8)));
    uint64_t commas = (uint64_t)__builtin_convertvector((Pairs)(text == ',') >> 4, Nibbles);
    return commas ? __builtin_ctzll(commas) / 4 : 16;
#endif
}

/* As `read_number`, but faster, for up to 15 characters with no exponent and a comma behind.
   Their digits and power of ten are exact as doubles, so one division rounds as Python does. */
static inline const char *read_short_number(const char *at, float *value) {
    static const uint8_t LAST[32] = {[16 ... 31] = 255};
    static const double SIGNS[] = {1, -1};
    int n = before_comma(*(Bytes *)at), is_negative = *at == '-';
    if (n == 16) return NULL;
    const char *end = at + n;
    const char *point = at += is_negative;
    while (is_digit(*point)) point++;
    long has_point = *point == '.';
    long n_digits = end - at - has_point, n_after = end - point - has_point;

    /* Line the digits up on the right, without the point, and then join neighbours three times. */
    Bytes is_after = *(Bytes *)(LAST + (has_point ? n_after : 16));
    Bytes digits = (*(Bytes *)(end - 16) & is_after) | (*(Bytes *)(end - 17) & ~is_after);
    digits = (digits - '0') & *(Bytes *)(LAST + n_digits);
    Halves others = (Halves)(digits > 9);
    if (others[0] | others[1] || !n_digits) return NULL;
    Quads quads = (Quads)(((Pairs)digits * 2561 >> 8) * (Pairs){100, 1, 100, 1, 100, 1, 100, 1});
    Halves halves = (Halves)((quads & 0xFFFF) + (quads >> 16));
    halves = (halves & 0xFFFFFFFF) * 10000 + (halves >> 32);
    int64_t whole = halves[0] * 100000000 + halves[1];
    *value = whole * SIGNS[is_negative] / POWERS[22 + n_after];
    return end;
}
#else
#define read_short_number(at, value) NULL
#endif

/* Writes at least `width` digits of `whole`. Like the writers below, it returns their end. */
static char *write_digits(char *to, uint32_t whole, int width) {
    while (whole >= POWERS[22 + width]) width++;
    for (int i = width; i--; whole /= 10) to[i] = '0' + whole % 10;
    return to + width;
}

/* Writes a number from 0 to 1 as %.7g does. */
static char *write_degree(char *to, float degree) {
    if (!(degree > 0)) return write_digits(to, 0, 1);
    int n_zeros = 0; /* Before the first digit that counts, the one before the point included. */
    while (times_ten_to(degree, n_zeros + 6) < 9999999.5 / 10) n_zeros++;
    /* Adding 2^52 rounds to a whole number, and a tie to the even one. */
    uint32_t digits = times_ten_to(degree, n_zeros + 6) + 0x1p52 - 0x1p52;
    bool has_exponent = n_zeros > 4;
    char *end = write_digits(to + 1, digits, has_exponent ? 7 : 7 + n_zeros);
    to[0] = to[1], to[1] = '.';
    while (end[-1] == '0') end--;
    end -= end[-1] == '.';
    if (!has_exponent) return end;
    *end++ = 'e', *end++ = '-';
    return write_digits(end, n_zeros, 2);
}

/* Writes a number below 10^18: a count as it is, anything else to nine places. */
static char *write_number(char *to, double value) {
    uint32_t billions = value / 1e9;
    value -= billions * 1e9;
    uint32_t units = value;
    to = write_digits(billions ? write_digits(to, billions, 1) : to, units, billions ? 9 : 1);
    if (value == units) return to;
    *to++ = '.';
    return write_digits(to, (value - units) * 1e9, 9);
}
