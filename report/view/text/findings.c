#include <limits.h>
#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define INDENT 5

static bool is_in_verdict(const struct device_report *device, const struct finding *finding)
{
    return finding == device->culprit || (device->cache->fatal && !strcmp(finding->kind, "oom"));
}

void text_first_findings(struct screen *screen, const struct device_report *device, int most)
{
    int number = 0;
    ARRAY_FOREACH (finding, &device->findings) {
        if (is_in_verdict(device, finding) || number == most)
            continue;
        if (!number) {
            screen_heading(screen, "%sFINDINGS, by bytes at stake",
                           device->cache->fatal ? "OTHER " : "");
            screen_newline(screen);
        }
        screen_put(screen, STYLE_PLAIN, "%3d. ", ++number);
        screen_put(screen, STYLE_WARNING, "%s", finding->kind);
        screen_put(screen, STYLE_BOLD, ", %s%s: ", SIZE(finding->bytes),
                   finding->estimated ? " (estimated)" : "");
        screen_wrap(screen, STYLE_PLAIN, INDENT, "%s", finding->summary ?: "");
        text_holder(screen, INDENT, &finding->holder);
        text_location(screen, INDENT, &finding->location);
        if (finding->advice) {
            screen_pad(screen, INDENT);
            screen_put(screen, STYLE_GOOD, "FIX ");
            screen_wrap(screen, STYLE_PLAIN, INDENT, "%s", finding->advice);
        }
        if (finding->paste)
            text_paste(screen, INDENT, finding->paste);
    }
}

void text_findings(struct screen *screen, const struct device_report *device)
{
    text_first_findings(screen, device, INT_MAX);
}
