OUT ?= .
COMPILE = $(CC) -O2 -g -Wall -Wextra -Werror -fomit-frame-pointer -pthread -o $@ $<

$(OUT)/%: %.c
	$(COMPILE)

# Twins whose locks have the same address and different names.
$(OUT)/churn-%: churn.c
	$(COMPILE) -no-pie -Dgate=$*_gate
