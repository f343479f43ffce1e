#include "report/analysis/advice/advice.h"
#include "report/base/size.h"
#include "report/view/text/text.h"

static void text_remedy(struct screen *screen, const struct advice_report *advice,
                        const struct remedy *remedy, struct unit unit)
{
    screen_put(screen, remedy->helps ? STYLE_GOOD : STYLE_DIM, "  %-30s", remedy->title);
    screen_amount(screen, remedy->helps ? STYLE_BOLD : STYLE_DIM, 9, unit, remedy->peak);
    screen_difference(screen, 9, unit, remedy->peak, advice->peak);
    screen_line(screen, STYLE_DIM, "%s", remedy->helps ? "" : "  no help here");
    if (!remedy->helps)
        return;
    screen_pad(screen, 4);
    screen_wrap(screen, STYLE_CODE, 6, "%s", remedy->words);
    screen_pad(screen, 4);
    screen_wrap(screen, STYLE_DIM, 4, "%s", remedy->cost);
}

/* Those with one reason share a sentence. */
static void text_withheld(struct screen *screen, const struct advice_report *advice,
                          bool shows_words)
{
    const char *reason = NULL;
    ARRAY_FOREACH (remedy, &advice->withheld) {
        if (remedy->withheld != reason)
            screen_line(screen, STYLE_DIM, "  No estimate, as %s:", remedy->withheld);
        screen_pad(screen, 4);
        screen_wrap(screen, STYLE_DIM, 6, "%s", remedy->title);
        if (shows_words) {
            screen_pad(screen, 6);
            screen_wrap(screen, STYLE_CODE, 8, "%s", remedy->words);
        }
        reason = remedy->withheld;
    }
}

void text_advice(struct screen *screen, const struct device_report *device)
{
    const struct advice_report *advice = device->advice;
    /* A plan has weighed the same changes, and says which to make. */
    if (!advice || !(advice->remedies.count + advice->withheld.count) ||
        (device->plan && !device->plan->why_not && device->plan->remedies.count))
        return;
    struct unit unit = unit_for(advice->peak);
    screen_heading(screen, "%-32s%9s%9s", "ESTIMATED PEAK WITH", unit.name, "change");
    screen_line(screen, STYLE_DIM, "  from step %u's %s", advice->step, SIZE(advice->peak));
    ARRAY_FOREACH (remedy, &advice->remedies)
        text_remedy(screen, advice, remedy, unit);
    text_withheld(screen, advice, device->xla);
    if (advice->partial) {
        screen_pad(screen, 2);
        screen_wrap(screen, STYLE_WARNING, 2,
                    "The step was cut short. These figures cover it only as far as it ran, so the "
                    "whole step needs more.");
    }
}
