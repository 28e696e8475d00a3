# Programs in Go, Java and Python that time their own waits. Each prints one JSON object on its last line.
OUT ?= out
GO ?= go
GO_BUILD = GOCACHE=$(abspath $(OUT))/go-cache CGO_ENABLED=0 $(GO) build -buildvcs=false
GO_SOURCES := $(wildcard go/*.go)

$(OUT)/shop: $(GO_SOURCES)
	$(GO_BUILD) -o $@ $^

$(OUT)/shop-stripped-pie: $(GO_SOURCES)
	$(GO_BUILD) -trimpath -buildmode=pie -ldflags='-s -w' -o $@ $^

# The system's linker merges Go's sections into its own.
$(OUT)/shop-linked-outside: $(GO_SOURCES)
	$(subst CGO_ENABLED=0,CGO_ENABLED=1,$(GO_BUILD)) -buildmode=pie -ldflags='-s -w -linkmode=external' -o $@ $^

$(OUT)/shop.jar: $(wildcard java/*.java)
	javac -Xlint:all -Werror --release 17 -d $(OUT)/classes $^
	jar --create --file $@ --main-class com.shop.Main -C $(OUT)/classes .

.DELETE_ON_ERROR:
