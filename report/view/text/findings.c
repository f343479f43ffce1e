#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define INDENT 5

void text_findings(struct screen *screen, const struct device_report *device)
{
    if (!device->findings.count)
        return;
    screen_heading(screen, "FINDINGS, by bytes at stake");
    screen_newline(screen);
    int number = 0;
    ARRAY_FOREACH (finding, &device->findings) {
        screen_put(screen, STYLE_PLAIN, "%3d. ", ++number);
        screen_put(screen, STYLE_WARNING, "%s", finding->kind);
        screen_put(screen, STYLE_BOLD, ", %s%s: ", SIZE(finding->bytes),
                   finding->estimated ? " (estimated)" : "");
        screen_wrap(screen, STYLE_PLAIN, INDENT, "%s", finding->summary ?: "");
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
