/* Compiled against one CPython's own headers. Prints each offset that the tracer has wrong. */
#define Py_BUILD_CORE 1
#include <stddef.h>

#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif

#include "preload/python/layout.h"

#define SAME(ours, theirs)                                                                         \
    if ((size_t)(ours) != (size_t)(theirs))                                                        \
    printf("%s is %zu, not %zu\n", #ours, (size_t)(theirs), (size_t)(ours))
#define AT(ours, type, field) SAME(ours, offsetof(type, field))
#define IN_INTERPRETER(field) offsetof(PyInterpreterState, field)

int main(void)
{
    const struct python_layout *layout = python_layout_of(PY_MINOR_VERSION);
    AT(PYTHON_OBJECT_TYPE, PyObject, ob_type);
    AT(PYTHON_OBJECT_SIZE, PyVarObject, ob_size);
    AT(PYTHON_OBJECT_SIZE, PyASCIIObject, length);
    AT(PYTHON_BYTES_DATA, PyBytesObject, ob_sval);
    AT(PYTHON_STR_STATE, PyASCIIObject, state);
    AT(PYTHON_CELL_CONTENT, PyCellObject, ob_ref);
    AT(PYTHON_TYPE_NAME, PyTypeObject, tp_name);
    AT(PYTHON_TYPE_BASIC_SIZE, PyTypeObject, tp_basicsize);
    AT(PYTHON_TYPE_DEALLOC, PyTypeObject, tp_dealloc);
    AT(PYTHON_TYPE_MRO, PyTypeObject, tp_mro);
    AT(PYTHON_TYPE_FLAGS, PyTypeObject, tp_flags);
    AT(PYTHON_TYPE_TRAVERSE, PyTypeObject, tp_traverse);
    AT(PYTHON_TYPE_MEMBERS, PyTypeObject, tp_members);
    AT(PYTHON_TYPE_DICT, PyTypeObject, tp_dict);
    AT(PYTHON_FLOAT_VALUE, PyFloatObject, ob_fval);
    AT(PYTHON_LIST_ITEMS, PyListObject, ob_item);
    AT(PYTHON_SET_USED, PySetObject, used);
    AT(PYTHON_OBJECT_SIZE, PyDictObject, ma_used);
    AT(PYTHON_TRACEBACK_NEXT, PyTracebackObject, tb_next);
    AT(PYTHON_TRACEBACK_FRAME, PyTracebackObject, tb_frame);
    SAME(PYTHON_GC_HEAD_SIZE, sizeof(PyGC_Head));
    SAME(PYTHON_GC_GENERATION_SIZE, sizeof(struct gc_generation));
    AT(PYTHON_GC_GENERATION_COUNT, struct gc_generation, count);
    AT(layout->heap.handled, PyThreadState, exc_info);
    AT(layout->heap.handled_value, _PyErr_StackItem, exc_value);
    AT(layout->heap.handled_previous, _PyErr_StackItem, previous_item);
    AT(layout->heap.thread_context, PyThreadState, context);
    AT(layout->heap.exception_traceback, PyBaseExceptionObject, traceback);
    AT(layout->heap.exception_traceback + sizeof(void *), PyBaseExceptionObject, context);
    AT(layout->heap.code_names, PyCodeObject, co_names);
    AT(layout->heap.code_stack_size, PyCodeObject, co_stacksize);
#if PY_MINOR_VERSION < 11
    AT(layout->heap.code_free_names, PyCodeObject, co_freevars);
    AT(layout->heap.frame_globals, PyFrameObject, f_globals);
#else
    AT(layout->heap.frame_globals, _PyInterpreterFrame, f_globals);
    AT(layout->heap.frame_of_object, PyFrameObject, f_frame);
    AT(layout->heap.frame_of_generator, PyGenObject, gi_iframe);
    AT(layout->heap.shared_keys, PyHeapTypeObject, ht_cached_keys);
    AT(PYTHON_KEYS_LOG_INDEX_BYTES, PyDictKeysObject, dk_log2_index_bytes);
    AT(PYTHON_KEYS_COUNT, PyDictKeysObject, dk_nentries);
    AT(PYTHON_KEYS_INDICES, PyDictKeysObject, dk_indices);
#endif
    AT(layout->tuple_items, PyTupleObject, ob_item);
    SAME(layout->ascii_data, sizeof(PyASCIIObject));
    SAME(layout->compact_data, sizeof(PyCompactUnicodeObject));
    AT(layout->code.file, PyCodeObject, co_filename);
    AT(layout->code.first_line, PyCodeObject, co_firstlineno);
    AT(layout->code.argument_count, PyCodeObject, co_argcount);
#if PY_MINOR_VERSION == 9
    AT(layout->code.line_table, PyCodeObject, co_lnotab);
#else
    AT(layout->code.line_table, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION < 11
    AT(layout->thread.frame, PyThreadState, frame);
    AT(layout->frame.previous, PyFrameObject, f_back);
    AT(layout->frame.code, PyFrameObject, f_code);
    AT(layout->frame.position, PyFrameObject, f_lasti);
    AT(layout->frame.locals, PyFrameObject, f_localsplus);
    SAME(layout->code.size, sizeof(PyCodeObject));
    AT(layout->code.name, PyCodeObject, co_name);
    AT(layout->code.local_names, PyCodeObject, co_varnames);
    AT(layout->code.local_count, PyCodeObject, co_nlocals);
    AT(layout->code.cell_names, PyCodeObject, co_cellvars);
    AT(layout->code.cell_arguments, PyCodeObject, co_cell2arg);
#else
    AT(layout->frame.previous, _PyInterpreterFrame, previous);
    AT(layout->frame.locals, _PyInterpreterFrame, localsplus);
    AT(layout->code.size, PyCodeObject, co_code_adaptive);
    AT(layout->code.name, PyCodeObject, co_qualname);
    AT(layout->code.local_names, PyCodeObject, co_localsplusnames);
    AT(layout->code.first_traceable, PyCodeObject, _co_firsttraceable);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    AT(layout->thread.frame, PyThreadState, cframe);
    AT(layout->thread.in_c_frame, _PyCFrame, current_frame);
    AT(layout->frame.code, _PyInterpreterFrame, f_code);
    AT(layout->frame.position, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    AT(layout->thread.frame, PyThreadState, current_frame);
    AT(layout->frame.code, _PyInterpreterFrame, f_executable);
    AT(layout->frame.position, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 12
    AT(layout->frame.owner, _PyInterpreterFrame, owner);
    SAME(PYTHON_FIRST_SHIM_OWNER, FRAME_OWNED_BY_FRAME_OBJECT + 1);
    SAME(layout->interpreter_gil, IN_INTERPRETER(ceval.gil));
    AT(PYTHON_GIL_HOLDER, struct _gil_runtime_state, last_holder);
    AT(PYTHON_GIL_LOCKED, struct _gil_runtime_state, locked);
#endif
#if PY_MINOR_VERSION >= 14
    AT(layout->debug_gc, _Py_DebugOffsets, interpreter_state.gc);
    AT(layout->debug_collecting, _Py_DebugOffsets, gc.collecting);
#else
    SAME(PYTHON_GC_POINTER_AFTER_YOUNGEST,
         IN_INTERPRETER(gc.generation0) - IN_INTERPRETER(gc.generations));
    SAME(PYTHON_GC_COLLECTING_AFTER_POINTER,
         IN_INTERPRETER(gc.collecting) - IN_INTERPRETER(gc.generation0));
#endif
    return 0;
}
