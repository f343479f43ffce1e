/* Sizes, and users' text on its way to a terminal or to JSON. */
#include <string.h>

#include "tests/unit/unit.h"

#include "report/base/memory.h"
#include "report/base/size.h"
#include "report/base/utf8.h"
#include "report/view/text/screen.h"

static void sizes_parse_as_people_type_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"10GiB", 10 * GIB},   {"10G", 10 * GIB}, {" 10 gib ", 10 * GIB},
                 {"1.5GB", 1500000000}, {"4096", 4096},    {"512Mi", 512 * MIB},
                 {"1e3 B", 1000},       {".5k", 512}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        uint64_t bytes = 0;
        assert_true(size_parse(cases[i].text, &bytes, &error));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void other_text_is_no_size(void **state)
{
    (void)state;
    static const char *const cases[] = {"",     "GiB",  "-1G",      "nan",    "inf",
                                        "0x10", "1,5G", "10 GiB x", "10Gb/s", "1e30"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        uint64_t bytes = 0;
        assert_false(size_parse(cases[i], &bytes, &error));
        assert_non_null(strstr(error.message, cases[i]));
    }
}

static void only_well_formed_utf8_survives(void **state)
{
    (void)state;
    /* A stray byte, an overlong slash, a surrogate and a cut character. */
    AUTO_FREE char *repaired = utf8_repair("é\xff|\xc0\xaf|\xed\xa0\x80|\xe4\xb8");
    assert_string_equal(repaired, "é\ufffd|\ufffd\ufffd|\ufffd\ufffd\ufffd|\ufffd\ufffd");
}

static void the_screen_escapes_cuts_and_wraps(void **state)
{
    (void)state;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct screen screen = {.out = open_memstream(&text, &size), .width = 12};
    screen_line(&screen, STYLE_BAD, "\033\xc2\x9b");
    screen_line(&screen, STYLE_PLAIN, "模型模型模型模型");
    screen_cell(&screen, STYLE_PLAIN, 9, "a/long/path.py");
    screen_wrap(&screen, STYLE_PLAIN, 2, "four words_that_stay_whole go on");
    fclose(screen.out);
    assert_string_equal(
        text, "\\x1b\\u009b\n模型模型...\n...ath.py\n  four\n  words_that_stay_whole\n  go on\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_parse_as_people_type_them),
        cmocka_unit_test(other_text_is_no_size),
        cmocka_unit_test(only_well_formed_utf8_survives),
        cmocka_unit_test(the_screen_escapes_cuts_and_wraps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
