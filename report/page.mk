# The assembler embeds the page's files, and does not list them as dependencies.
PAGE_OBJECT := $(call objects,report/view/page/html_files.S)
$(PAGE_OBJECT): $(wildcard report/view/page/assets/*)
$(BUILD)/obj/libreport.a: $(PAGE_OBJECT)
