/*
 * Follows the value outwards through its expression, on through the variables that it is given to,
 * and up to the callers that it is returned to.
 */
#include "tools/sim/driver/source.h"

#include <stdlib.h>
#include <string.h>

#include "tools/sim/driver/script.h"
#include "tools/sim/driver/tokens.h"

#define MOST_VARIABLES 64
#define MOST_CALLERS 4

/* Parts of functions' names, between underscores. A check passes here as it does in a sound run. */
#define SHOWS                                                                                      \
    " print pprint log info debug warn warning write writerow format str repr dump dumps save "    \
    "savez scalar scalars histogram postfix description report metric metrics accuracy score "     \
    "confusion decode plot imshow "
#define CHECKS " isnan isinf isfinite assert "
/* Whole names. */
#define READ_METHODS " item tolist cpu numpy "
#define READ_FUNCTIONS " float int bool "
#define SIZES                                                                                      \
    " range arange zeros ones empty full rand randn randperm new_zeros new_ones new_empty "        \
    "new_full split narrow repeat repeat_interleave expand topk pad interpolate linspace "         \
    "nonzero flatnonzero argwhere unique "
#define ROUNDS " int ceil floor "
#define PASSES                                                                                     \
    " float bool sum min max abs round list tuple dict zip enumerate array concatenate cat "
#define COLLECTS " append extend update add "
#define COMPARES " < > <= >= == != "
#define SEPARATES " , = : if else for in and or "

struct flow {
    int variables_left;
    bool is_returned;
    enum reading returned;
};

static bool has_part(const struct token *name, const char *parts)
{
    struct token part = {0};
    for (const char *at = name->text; *at; at += strspn(at, "_")) {
        size_t length = strcspn(at, "_");
        *(char *)mempcpy(part.text, at, length) = '\0';
        if (token_is(&part, parts))
            return true;
        at += length;
    }
    return false;
}

static bool calls(const struct token *start, const char *parts)
{
    for (const struct token *at = start; *at->text; at++)
        if (token_is(at + 1, " ( ") && has_part(at, parts))
            return true;
    return false;
}

static bool is_shown(const struct token *value)
{
    for (const struct token *at = value; (at = token_bracket(at));)
        if (token_is(at, " ( ") && has_part(at - 1, SHOWS CHECKS))
            return true;
    return false;
}

static const struct token *find_in_statement(const struct token *start, const char *words)
{
    for (const struct token *at = start; *at->text; at++)
        if (!at->depth && token_is(at, words))
            return at;
    return NULL;
}

static bool mentions(const struct token *start, const struct token *name)
{
    for (const struct token *at = start; *at->text; at++)
        if (strcmp(at->text, name->text) == 0)
            return true;
    return false;
}

/* As in `if loss < best: best = loss`. */
static bool keeps_record(const struct token *test, const struct token *statement)
{
    const struct token *equals = find_in_statement(statement, " = ");
    return equals && find_in_statement(test, " < > <= >= ") && mentions(test, equals - 1) &&
           token_is_name(equals + 1) && mentions(test, equals + 1) &&
           (!*equals[2].text || token_is(equals + 3, " item "));
}

/* An `if` does no harm where all its branches only show, save or raise. */
static bool branches_steer(const struct token *test)
{
    for (const struct token *at = statement_end(test) + 1;; at = statement_end(at) + 1) {
        if (at->indent <= test->indent) {
            if (at->indent < test->indent || !token_is(at, " else elif "))
                return false;
        } else if (!token_is(at, " raise ") && !keeps_record(test, at) &&
                   (!calls(at, SHOWS) || find_in_statement(at, " = "))) {
            return true;
        }
    }
}

static bool value_steers(struct flow *flow, const struct token *value, enum reading reading);

static const struct token *first_token(const struct token *token)
{
    while (token[-1].line)
        token--;
    return token;
}

static bool is_use_of(const struct token *at, const struct token *name)
{
    return strcmp(at->text, name->text) == 0 && !token_is(at + 1, " = += ") &&
           token_is(at - 1, " . ") == token_is(name - 1, " . ");
}

/* Through the rest of its function, and the tests of the loops around it. */
static bool variable_steers(struct flow *flow, const struct token *name, enum reading reading)
{
    if (flow->variables_left-- <= 0)
        return reading != READING_AMOUNT;
    int scope = name->indent;
    const struct token *outer = statement_start(name);
    while (scope > 0 && outer[-1].line && !token_is(outer, " def async ")) {
        const struct token *before = outer;
        while (before[-1].line && before->indent >= scope)
            before = statement_start(before - 2);
        outer = before;
        scope = outer->indent;
        if (token_is(outer, " while ") && mentions(outer, name))
            return true;
    }
    int end = token_is(outer, " def async ") ? scope : -1;
    for (const struct token *at = statement_end(name); at->indent > end; at++)
        if (is_use_of(at, name) && value_steers(flow, at, reading))
            return true;
    return false;
}

/* Whether any line of the file makes a whole number of this attribute, other than to show it. */
static bool is_ever_rounded(const struct token *name)
{
    for (const struct token *at = first_token(name); at->indent >= 0; at++) {
        if (!is_use_of(at, name) || is_shown(at))
            continue;
        for (const struct token *bracket = at; (bracket = token_bracket(bracket));)
            if (token_is(bracket - 1, ROUNDS))
                return true;
    }
    return false;
}

static bool targets_steer(struct flow *flow, const struct token *start, const struct token *sign,
                          enum reading reading)
{
    for (const struct token *at = start; at < sign; at++) {
        if (!token_is_name(at) || token_is(at + 1, " . ") || (at->depth && token_is(at - 1, " [ ")))
            continue;
        /* An attribute may be used anywhere. A table's entry is most likely a statistic. */
        if (token_is(at - 1, " . ") && at + 1 == sign &&
            (reading != READING_AMOUNT || is_ever_rounded(at)))
            return true;
        if (variable_steers(flow, at, token_is(at + 1, " [ ") ? READING_AMOUNT : reading))
            return true;
    }
    return false;
}

static bool statement_steers(struct flow *flow, const struct token *start,
                             const struct token *value, enum reading reading)
{
    if (token_is(start, " if elif "))
        return branches_steer(start);
    if (token_is(start, " return yield ")) {
        flow->returned = flow->returned ?: reading;
        flow->is_returned = true;
        return false;
    }
    const struct token *sign = find_in_statement(start, token_is(start, " for ") ? " in " : " = ");
    if (sign)
        return value > sign && targets_steer(flow, start, sign, reading);
    sign = find_in_statement(start, " += -= *= /= ");
    return sign ? value > sign && targets_steer(flow, start, sign, READING_AMOUNT)
                : token_is(start, " while ");
}

/* The tokens around a value, up to a comma, a bracket or the like on each side. */
struct term {
    const struct token *before, *after;
    bool compares, averages, multiplies_list;
};

static bool bounds(const struct token *at, int depth)
{
    return !*at->text || at->depth < depth || (at->depth == depth && token_is(at, SEPARATES));
}

static struct term term_around(const struct token *value)
{
    struct term term = {.before = value};
    while (!bounds(term.before, value->depth))
        term.before--;
    for (term.after = term.before + 1; !bounds(term.after, value->depth); term.after++) {
        const struct token *at = term.after;
        if (at->depth != value->depth)
            continue;
        term.compares |= token_is(at, COMPARES);
        term.averages |= token_is(at, " / mean ");
        term.multiplies_list |= token_is(at, " * ") && token_is(at - 1, " ] ") && at < value;
    }
    return term;
}

/* Whether a function of that name in the same file stores an argument in such an attribute. */
static bool callee_stores_size(const struct token *callee)
{
    for (const struct token *def = first_token(callee); def->indent >= 0; def++) {
        if (!token_is(def, " def ") || strcmp(def[1].text, callee->text) != 0)
            continue;
        for (const struct token *at = statement_end(def) + 1; at->indent > def->indent; at++)
            if (token_is(at - 1, " . ") && token_is(at + 1, " = += ") && is_ever_rounded(at))
                return true;
    }
    return false;
}

/* Where a comprehension runs over the value, through its variables. `in` follows them. */
static bool items_steer(struct flow *flow, const struct token *bracket, const struct token *in,
                        enum reading reading)
{
    const struct token *loop = in;
    while (loop > bracket && !(loop->depth == in->depth && token_is(loop, " for ")))
        loop--;
    for (const struct token *name = loop + 1; loop > bracket && name < in; name++) {
        if (!token_is_name(name) || flow->variables_left-- <= 0)
            continue;
        for (const struct token *at = bracket + 1; at < loop; at++)
            if (is_use_of(at, name) && value_steers(flow, at, reading))
                return true;
    }
    return false;
}

static bool value_steers(struct flow *flow, const struct token *value, enum reading reading)
{
    const struct token *start = statement_start(value);
    if (token_is(start, " assert raise def del ") || is_shown(value))
        return false;
    for (const struct token *bracket;; value = bracket) {
        struct term term = term_around(value);
        reading = term.compares ? READING_TRUTH : term.averages ? READING_AMOUNT : reading;
        if (token_is(term.before, " if ") && term.before != start && reading != READING_AMOUNT)
            return true;
        if (term.multiplies_list && reading == READING_COUNT)
            return true;
        if (!(bracket = token_bracket(value)))
            return statement_steers(flow, start, value, reading);
        if (token_is(term.before, " in ") && items_steer(flow, bracket, term.before, reading))
            return true;
        const struct token *callee = bracket - 1;
        if (!token_is_name(callee) && !token_is(callee, " ) ] ")) {
            reading = token_is(bracket, " { ") ? READING_AMOUNT : reading;
        } else if (token_is(bracket, " [ ")) {
            if (reading != READING_AMOUNT || token_is(term.before, " : ") ||
                token_is(term.after, " : "))
                return true;
        } else if (token_is(callee, ROUNDS)) {
            reading = READING_COUNT;
        } else if (token_is(callee, COLLECTS) && token_is(callee - 1, " . ")) {
            return token_is_name(callee - 2) && variable_steers(flow, callee - 2, READING_AMOUNT);
        } else if (token_is(callee, SIZES) || callee_stores_size(callee) ||
                   (reading != READING_AMOUNT && !token_is(callee, PASSES))) {
            return true;
        }
    }
}

static bool is_read(const struct token *at, const char *callee)
{
    if (callee)
        return strcmp(at->text, callee) == 0 && token_is(at + 1, " ( ");
    return token_is(at, " 'cpu' \"cpu\" ") ||
           (token_is(at + 1, " ( ") &&
            token_is(at, token_is(at - 1, " . ") ? READ_METHODS : READ_FUNCTIONS));
}

/* `callee` is the function that has returned the value, or NULL where this line reads it. */
static bool line_steers(struct flow *flow, const struct token *tokens, uint32_t line,
                        const char *callee, enum reading reading)
{
    const struct token *first = tokens + 1;
    while (first->indent >= 0 && (!*first->text || first->line < line))
        first++;
    if (first->indent < 0)
        return reading != READING_AMOUNT;
    bool steers = false;
    for (const struct token *start = statement_start(first);
         start->indent >= 0 && start->line <= line; start = statement_end(start) + 1) {
        if (token_is(start, " assert ") || (token_is(start, " if elif ") && calls(start, CHECKS)))
            return steers;
        bool has_read = false;
        for (const struct token *at = start; *at->text; at++) {
            if (!is_read(at, callee) || (reading == READING_TRUTH && !callee))
                continue;
            has_read = true;
            const struct token *value = token_is_name(at) ? at : token_bracket(at) ?: at;
            steers |= value_steers(flow, value, token_is(at, " int ") ? READING_COUNT : reading);
        }
        /* The read is implied, as in range(tensor), or lies inside an operator. */
        if (!has_read && token_is(start, " if elif ") && !callee)
            return branches_steer(start);
        if (!has_read)
            steers |= reading != READING_AMOUNT && !calls(start, SHOWS CHECKS);
    }
    return steers;
}

bool source_may_steer(enum reading reading)
{
    struct python_place place;
    char callee[sizeof(place.function)];
    for (size_t depth = 0; depth <= MOST_CALLERS && script_frame(depth, &place); depth++) {
        struct token *tokens = tokens_read(place.file);
        if (!tokens)
            break;
        struct flow flow = {.variables_left = MOST_VARIABLES};
        bool steers = line_steers(&flow, tokens, place.line, depth ? callee : NULL, reading);
        free(tokens);
        if (steers || !flow.is_returned)
            return steers;
        reading = flow.returned;
        const char *dot = strrchr(place.function, '.');
        *stpncpy(callee, dot ? dot + 1 : place.function, sizeof(callee) - 1) = '\0';
    }
    return reading != READING_AMOUNT;
}
