#include "report/model/xla/arguments.h"

#include <ctype.h>
#include <string.h>

#include "report/model/evidence.h"

#define LONGEST_WORD 64

/* State and gradients repeat the weights' paths below their own names, so the first word decides.
 */
static const struct {
    const char *words;
    enum argument_role role;
} names[] = {
    {" grad grads gradient gradients updates ", ARGUMENT_GRADIENT},
    {" opt opt_state opt_states optimizer optimizer_state optimizer_variables optim_state mu nu "
     "trace momentum velocity inner_state sum_of_squares v_row v_col acc_grads ema ema_params ",
     ARGUMENT_STATE},
    {" param params parameters model variables trainable_variables non_trainable_variables "
     "batch_stats kernel embedding ",
     ARGUMENT_WEIGHT},
};

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static enum argument_role role_in(const char *path)
{
    for (const char *at = path; *at; at += word_length(at) ?: 1) {
        char word[LONGEST_WORD];
        snprintf(word, sizeof word, "%.*s", (int)MIN(word_length(at), sizeof word - 1), at);
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (has_word(names[i].words, word))
                return names[i].role;
    }
    return ARGUMENT_DATA;
}

struct argument_name argument_name_read(struct catalog *catalog, const char *path)
{
    uint32_t root = catalog_add_text(catalog, path, word_length(path));
    return (struct argument_name){catalog->texts.items[root], role_in(path)};
}
