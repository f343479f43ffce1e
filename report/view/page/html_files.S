/* The page's files, as C strings. The scripts share one scope, in this order. */
    .macro begin name
    .global \name
    .hidden \name
\name:
    .endm

    .section .rodata

    begin page_markup
    .incbin "report/view/page/assets/page.html"
    .byte 0

    begin page_style
    .incbin "report/view/page/assets/page.css"
    .incbin "report/view/page/assets/charts.css"
    .byte 0

    begin page_script
    .incbin "report/view/page/assets/elements.js"
    .incbin "report/view/page/assets/data.js"
    .incbin "report/view/page/assets/canvas.js"
    .incbin "report/view/page/assets/summary.js"
    .incbin "report/view/page/assets/tables.js"
    .incbin "report/view/page/assets/holders.js"
    .incbin "report/view/page/assets/modules.js"
    .incbin "report/view/page/assets/plan.js"
    .incbin "report/view/page/assets/timeline_paint.js"
    .incbin "report/view/page/assets/timeline.js"
    .incbin "report/view/page/assets/flame.js"
    .incbin "report/view/page/assets/segments.js"
    .incbin "report/view/page/assets/sharing.js"
    .incbin "report/view/page/assets/main.js"
    .byte 0

    .section .note.GNU-stack, "", %progbits
