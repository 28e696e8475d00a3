// SPDX-License-Identifier: MIT OR Apache-2.0
/* Built with one version's headers, it prints that version's row for the table of Python's offsets. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_runtime.h>

#if PY_MINOR_VERSION >= 13
#define AT(type, field, published) offsetof(_Py_DebugOffsets, published) / sizeof(uint64_t)
#define ASCII_TEXT AT(, , unicode_object.asciiobject_size)
#else
#define AT(type, field, published) offsetof(type, field)
#define ASCII_TEXT sizeof(PyASCIIObject)
#endif

static const size_t row[] = {
	AT(_PyRuntimeState, interpreters.head, runtime_state.interpreters_head),
	AT(PyInterpreterState, threads.head, interpreter_state.threads_head),
#if PY_MINOR_VERSION == 11
	offsetof(_PyRuntimeState, ceval.gil.last_holder),
#else
	AT(PyInterpreterState, _gil.last_holder, interpreter_state.gil_runtime_state_holder),
#endif
	AT(PyThreadState, next, thread_state.next),
	AT(PyThreadState, native_thread_id, thread_state.native_thread_id),
	AT(PyThreadState, cframe, thread_state.current_frame),
	AT(_PyInterpreterFrame, previous, interpreter_frame.previous),
	AT(_PyInterpreterFrame, f_code, interpreter_frame.executable),
	AT(_PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr),
	AT(PyCodeObject, co_filename, code_object.filename),
	AT(PyCodeObject, co_qualname, code_object.qualname),
	AT(PyCodeObject, co_linetable, code_object.linetable),
	AT(PyCodeObject, co_firstlineno, code_object.firstlineno),
	AT(PyCodeObject, co_code_adaptive, code_object.co_code_adaptive),
	ASCII_TEXT,
};

int main(void)
{
	for (size_t at = 0; at < sizeof(row) / sizeof(*row); at++)
		printf("%s%zu", at ? ", " : "[", row[at]);
	puts("]");
	return 0;
}
