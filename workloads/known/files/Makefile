# Programs that time their own waits for the locks of files and pages.
OUT ?= out

$(OUT)/sqlite_writers: LIBRARIES := -lsqlite3

$(OUT)/%: %.c workers.h ../user/known.h
	$(CC) -O2 -g -Wall -Wextra -Werror -pthread -o $@ $< $(LIBRARIES)

$(OUT)/%-static: %.c workers.h ../user/known.h
	$(CC) -O2 -g -Wall -Wextra -Werror -pthread -static -o $@ $<
