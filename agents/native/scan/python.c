#include "scan/python.h"

#include "hook/lookup.h"
#include "scan/exit.h"

#include <dlfcn.h>

enum { METH_NOARGS = 4 };

struct method {
    const char *name;
    void *(*function)(void *, void *);
    int flags;
    const char *documentation;
};

static struct {
    int (*Py_IsInitialized)(void);
    int (*Py_AddPendingCall)(int (*)(void *), void *);
    void *(*PyImport_ImportModule)(const char *);
    void *(*PyCFunction_NewEx)(struct method *, void *, void *);
    void *(*PyObject_GetAttrString)(void *, const char *);
    void *(*PyObject_CallFunctionObjArgs)(void *, ...);
    void *(*PyBool_FromLong)(long);
    void (*Py_DecRef)(void *);
    void (*PyErr_Clear)(void);
} python;

/* The GIL stays held, so daemon threads do not run on while the process waits. */
static void *at_python_exit(void *self, void *arguments) {
    (void)self, (void)arguments;
    exit_scan_now();
    return python.PyBool_FromLong(0);
}

/* Runs in the main thread, between bytecodes. */
static int register_with_atexit(void *unused) {
    (void)unused;
    static struct method method = {"leakledger_scan", at_python_exit, METH_NOARGS, NULL};
    void *module = python.PyImport_ImportModule("atexit");
    void *add = module ? python.PyObject_GetAttrString(module, "register") : NULL;
    void *function = add ? python.PyCFunction_NewEx(&method, NULL, NULL) : NULL;
    void *result = function ? python.PyObject_CallFunctionObjArgs(add, function, NULL) : NULL;
    if (!result) python.PyErr_Clear();
    void *owned[] = {result, function, add, module};
    for (size_t i = 0; i < COUNT(owned); i++) python.Py_DecRef(owned[i]);
    return 0;
}

#define FIND(name) (python.name = (__typeof__(python.name))lookup_in(RTLD_DEFAULT, #name))

void python_watch(void) {
    if (!FIND(Py_IsInitialized) || !python.Py_IsInitialized()) return;
    facts_set(FACT_PYTHON);
    if (FIND(Py_AddPendingCall) && FIND(PyImport_ImportModule) && FIND(PyCFunction_NewEx) &&
        FIND(PyObject_GetAttrString) && FIND(PyObject_CallFunctionObjArgs) && FIND(PyBool_FromLong) &&
        FIND(Py_DecRef) && FIND(PyErr_Clear))
        python.Py_AddPendingCall(register_with_atexit, NULL);
}

/* An embedded interpreter may have started since the first allocation. */
void python_check(void) {
    if (!python.Py_IsInitialized) return;
    if (python.Py_IsInitialized()) facts_set(FACT_PYTHON);
    else if (LOAD(facts.flags) & FACT_PYTHON) facts_set(FACT_PYTHON_GONE);
}
