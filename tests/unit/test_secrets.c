#include <string.h>

#include "preload/base/compiler.h"
#include "preload/base/secrets.h"
#include "tests/unit/unit.h"

#define X "REDACTED"
#define RANDOM "q7Zr2Lm9Xc4Vb8Nk1Jh5"

static void assert_masks(const char *command, const char *expected)
{
    char masked[512];
    secrets_mask(command, masked, sizeof masked);
    assert_string_equal(masked, expected);
}

static void secrets_are_masked(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"t --hf-token abc --lr 1", "t --hf-token " X " --lr 1"},
        {"--api_key=a,b x", "--api_key=" X " x"},
        {"--password 'a b'\\''c' x", "--password " X " x"},
        {"'--password=a b' --db-pass -x9!", "--password=" X " --db-pass " X},
        {"--password 1234 --use_auth_token abc", "--password " X " --use_auth_token " X},
        {"env NAME_TOKEN=a PGPASSWORD=b AWS_SECRET_ACCESS_KEY=c/d t",
         "env NAME_TOKEN=" X " PGPASSWORD=" X " AWS_SECRET_ACCESS_KEY=" X " t"},
        {"++logger.apiKey=a WANDB.KEY b", "++logger.apiKey=" X " WANDB.KEY " X},
        {"--args path=m,token=a,n=1", "--args path=m,token=" X ",n=1"},
        {"bash -c 'A_TOKEN=a t --token \"b c\" --secret '\\''d e'\\''; wandb login " RANDOM "'",
         "bash -c 'A_TOKEN=" X " t --token \"" X "\" --secret '\\''" X "'\\''; wandb login " X "'"},
        {"python -c 'f(token = \"a\", n=1)'", "python -c 'f(token = \"" X "\", n=1)'"},
        {"'{\"api_key\": \"a\\\"b\", \"auth\": {\"password\":7}, \"n\": 1}'",
         "'{\"api_key\": \"" X "\", \"auth\": {\"password\":" X "}, \"n\": 1}'"},
        {"'\"{\\\"token\\\":\\\"a\\\"}\"'", "'\"{\\\"token\\\":\\\"" X "\\\"}\"'"},
        {"'[\"--token\", \"a\"]'", "'[\"--token\", \"" X "\"]'"},
        {"-H 'Authorization: Bearer a.b'", "-H 'Authorization: Bearer " X "'"},
        {"--db=pg://me:p@s@host:1/x", "--db=pg://me:" X "@host:1/x"},
        {"s3://me:a/b@bucket redis://:a@h", "s3://me:" X "@bucket redis://:" X "@h"},
        {"https://" RANDOM "@h/r https://" RANDOM ":x@h", "https://" X "@h/r https://" X "@h"},
        {"'https://h/f?sig=" RANDOM "&token=a&n=1'", "'https://h/f?sig=" X "&token=" X "&n=1'"},
        {"hf_" RANDOM " -k=sk-" RANDOM " a,ghp_abcdefgh", X " -k=" X " a," X},
        {"--key " RANDOM, "--key " X},
        {"'-----BEGIN RSA PRIVATE KEY----- a'", X},
        {"t --token 'cut sho", "t --token " X},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        assert_masks(cases[i][0], cases[i][1]);
        assert_masks(cases[i][1], cases[i][1]);
    }
}

static void nothing_else_is(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "t --max-tokens 512 --tokenizer gpt2 --max_new_tokens=9 --max-token 4096 MAX_TOKENS=1",
        "--eos-token '</s>' --pad_token '[PAD]' --placeholder_token cat --pad-token-id 0",
        "--key-dim 64 --key loss --text_key=content --num-keys 4 --monkey a --forward-pass fast",
        "--use_auth_token --lr 1 --token True --no-auth data --hf-token -b 4 --token-file t.txt",
        "--secret-dim 8 --keyword a --author me PWD=/home TOKENIZERS_PARALLELISM=false",
        "hf_hub_download_cache sk-learn-baseline-run --revision 3f9a1c07be52d846aa10",
        "tcp://host:29500 http://h:80/a@b ssh://git@h/r hf://datasets/a@main me@h:dir",
        "'' 'it'\\''s' 'a  b' '{\"max_tokens\": 5}' bash -c 'TOKEN= t'",
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        assert_masks(cases[i], cases[i]);
}

/* The sanitizers are the judge. */
static void any_text_stays_within_bounds(void **state)
{
    (void)state;
    static const char *const parts[] = {"token", "--", "=",       ":",   "://", "@",
                                        "'",     "\"", "\\",      " ",   "[",   "a",
                                        ",",     "-c", "Bearer ", "hf_", RANDOM};
    unsigned chance = 1;
    for (int round = 0; round < 50000; round++) {
        char command[256] = "";
        char masked[40];
        char *end = command;
        for (int i = 0; i < round % 12; i++)
            end = stpcpy(end, parts[((chance = chance * 1664525 + 1) >> 16) % LENGTH_OF(parts)]);
        secrets_mask(command, masked, sizeof masked);
        assert_true(strlen(masked) < sizeof masked);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_masked),
        cmocka_unit_test(nothing_else_is),
        cmocka_unit_test(any_text_stays_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
