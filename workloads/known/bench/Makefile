OUT ?= .
ARC := ../../arc
HEADERS := ../user/known.h ../../../bpf/include/lockscope.h
CFLAGS := -O2 -g -Wall -Wextra -Werror -pthread -I../../../bpf/include
LIBRARY := -shared -fPIC -fno-semantic-interposition -Wl,-Bsymbolic
# The control is a second build without the header.
VARIANTS := with without control
VARIANT_FLAGS = $(if $(filter with,$*),,-DLOCKSCOPE_DISABLE)

all: $(OUT)/Deposits.class $(OUT)/clients $(OUT)/loops $(OUT)/new_programs $(OUT)/take_turns $(VARIANTS:%=$(OUT)/bare_lock-%.so) $(VARIANTS:%=$(OUT)/cache_hits-%.so)

$(OUT)/%: %.c $(HEADERS)
	$(CC) $(CFLAGS) -o $@ $< -ldl

$(OUT)/%.class: %.java
	javac -d $(OUT) $<

$(OUT)/bare_lock-%.so: bare_lock.c $(HEADERS)
	$(CC) $(CFLAGS) $(LIBRARY) $(VARIANT_FLAGS) -o $@ $<

# With whole frames, as in the cache's own build.
$(OUT)/cache_hits-%.so: cache_hits.c $(HEADERS) $(wildcard $(ARC)/core/*.[ch] $(ARC)/user/*.[ch])
	$(CC) $(CFLAGS) $(LIBRARY) $(VARIANT_FLAGS) -fno-omit-frame-pointer -fno-optimize-sibling-calls \
		-I$(ARC)/core -I$(ARC)/user -o $@ $(filter %.c,$^) -lck

.PHONY: all
