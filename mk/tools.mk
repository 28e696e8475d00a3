# Distributions name LLVM's tools with and without a version.
first_on_path = $(firstword $(foreach tool,$(1),$(shell command -v $(tool))) $(lastword $(1)))
CLANG ?= $(call first_on_path,clang-19 clang)
CLANG_FORMAT ?= $(call first_on_path,clang-format-19 clang-format)
