/* The Python face of the kernels: programs that hold their arrays and run without the GIL. */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <stdint.h>
#include <string.h>

#include "crew.h"

/* What NumPy's `__array_struct__` points to. The buffer protocol is not in Python 3.10's stable ABI. */
typedef struct {
    int two, rank;
    char kind;
    int item_size, flags;
    Py_intptr_t *shape, *strides;
    void *data;
} ArrayInterface;
enum { NATIVE_BYTE_ORDER = 0x200, WRITABLE = 0x400 };

typedef struct {
    PyObject_HEAD
    PyObject *owners; /* A tuple: the arrays of `task`, or the programs that were joined. */
    Task *task;
    Py_ssize_t count;
    Task **tasks;
} Program;

typedef struct {
    PyObject_HEAD
    Crew *crew;
    int size;
} CrewObject;

static PyTypeObject *program_type, *crew_type;
static const char OUT_OF_MEMORY[] = "out of memory";

#define WITHOUT_GIL(statement) \
    Py_BEGIN_ALLOW_THREADS \
    statement; \
    Py_END_ALLOW_THREADS

static Program *new_program(PyObject *owners, Py_ssize_t count) {
    Program *program = (Program *)PyType_GenericAlloc(program_type, 0);
    if (!program) return NULL;
    program->owners = Py_NewRef(owners);
    program->count = count;
    program->tasks = PyMem_Calloc(count, sizeof(Task *));
    if (program->tasks) return program;
    Py_DECREF(program);
    return (Program *)PyErr_NoMemory();
}

static void free_program(PyObject *self) {
    Program *program = (Program *)self;
    Py_XDECREF(program->owners);
    PyMem_Free(program->task);
    PyMem_Free(program->tasks);
    PyObject_Free(self);
    Py_DECREF(program_type);
}

static PyObject *run_program(PyObject *self, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    const Program *program = (Program *)self;
    WITHOUT_GIL(for (Py_ssize_t i = 0; i < program->count; i++) program->tasks[i]->run(program->tasks[i]))
    return Py_NewRef(Py_None);
}

static const char *describe(Operand *operand, const ArrayInterface *array) {
    const ptrdiff_t size = sizeof(float);
    if (array->kind != 'f' || array->item_size != size || !(array->flags & NATIVE_BYTE_ORDER))
        return "an operand is not float32";
    if (array->rank > MAX_AXES) return "an operand has too many axes";
    *operand = (Operand){.data = array->data, .writable = array->flags & WRITABLE, .rank = array->rank};
    bool aligned = (uintptr_t)array->data % size == 0;
    for (int axis = 0; axis < array->rank; axis++) {
        operand->length[axis] = array->shape[axis];
        operand->stride[axis] = array->strides[axis] / size;
        aligned &= array->strides[axis] % size == 0;
    }
    return aligned ? NULL : "an operand is not aligned";
}

static const char *read_operand(Operand *operand, PyObject *array) {
    PyObject *capsule = PyObject_GetAttrString(array, "__array_struct__");
    /* A NumPy scalar would hand out a temporary array, which dies with the capsule. */
    const bool is_array =
        capsule && PyCapsule_IsValid(capsule, NULL) && PyCapsule_GetContext(capsule) == array;
    const char *problem =
        is_array ? describe(operand, PyCapsule_GetPointer(capsule, NULL)) : "an operand is not an array";
    Py_XDECREF(capsule);
    return problem;
}

static const InstructionSet *find_set(const char *name) {
    for (const InstructionSet *set = widest_set(); set; set = set->narrower)
        if (strcmp(set->name, name) == 0) return set;
    PyErr_Format(PyExc_ValueError, "this processor does not run %s", name);
    return NULL;
}

static PyObject *bind(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *set_name, *kernel, *problem = NULL;
    PyObject *arrays;
    int combine;
    Options options;
    if (!PyArg_ParseTuple(args, "ssO!i(fff)(ff)", &set_name, &kernel, &PyTuple_Type, &arrays, &combine,
                          &options.clamp.low, &options.clamp.high, &options.clamp.step,
                          &options.parameters[0], &options.parameters[1]))
        return NULL;
    options.combine = (Combine)combine;
    const InstructionSet *set = find_set(set_name);
    Program *program = set ? new_program(arrays, 1) : NULL;
    if (!program) return NULL;

    const int count = (int)Py_MIN(PyTuple_Size(arrays), INT_MAX);
    Operand *operands = PyMem_Calloc(count, sizeof(Operand));
    if (!operands) problem = OUT_OF_MEMORY;
    for (int i = 0; i < count && !problem; i++)
        problem = read_operand(&operands[i], PyTuple_GetItem(arrays, i));
    if (!problem) program->tasks[0] = program->task = PyMem_Malloc(task_size(operands, count));
    if (!problem && !program->task) problem = OUT_OF_MEMORY;
    if (!problem) problem = bind_task(program->task, set, kernel, operands, count, options);
    PyMem_Free(operands);
    if (!problem) return (PyObject *)program;
    Py_DECREF(program);
    PyErr_Clear();
    return PyErr_Format(problem == OUT_OF_MEMORY ? PyExc_MemoryError : PyExc_ValueError, "%s: %s", kernel, problem);
}

static PyObject *join(PyObject *Py_UNUSED(module), PyObject *parts) {
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(parts); i++) {
        PyObject *part = PyTuple_GetItem(parts, i);
        if (Py_TYPE(part) != program_type)
            return PyErr_Format(PyExc_TypeError, "only programs can be joined");
        count += ((Program *)part)->count;
    }
    Program *program = new_program(parts, count);
    for (Py_ssize_t i = 0, filled = 0; program && filled < count; i++) {
        const Program *part = (Program *)PyTuple_GetItem(parts, i);
        memcpy(program->tasks + filled, part->tasks, part->count * sizeof(Task *));
        filled += part->count;
    }
    if (program) plan_errands(program->tasks, count);
    return (PyObject *)program;
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *lanes = PyDict_New();
    for (const InstructionSet *set = widest_set(); set && lanes; set = set->narrower) {
        PyObject *count = PyLong_FromLong(set->lanes);
        if (!count || PyDict_SetItemString(lanes, set->name, count) < 0) Py_CLEAR(lanes);
        Py_XDECREF(count);
    }
    return lanes;
}

static PyObject *set_flushing(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned setting;
    return PyArg_ParseTuple(args, "I", &setting) ? PyLong_FromUnsignedLong(flush_denormals(setting)) : NULL;
}

static PyObject *spin(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    long rounds;
    double operations;
    const InstructionSet *set = PyArg_ParseTuple(args, "sl", &name, &rounds) ? find_set(name) : NULL;
    if (!set) return NULL;
    WITHOUT_GIL(operations = set->spin(rounds))
    return PyFloat_FromDouble(operations);
}

static PyObject *make_crew(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    int size;
    if (!PyArg_ParseTuple(args, "i", &size)) return NULL;
    if (size < 1) return PyErr_Format(PyExc_ValueError, "a crew needs a member");
    CrewObject *self = (CrewObject *)PyType_GenericAlloc(type, 0);
    if (!self || (self->crew = new_crew(self->size = size))) return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void drop_crew(PyObject *self) {
    free_crew(((CrewObject *)self)->crew);
    PyObject_Free(self);
    Py_DECREF(crew_type);
}

static PyObject *crew_serve(PyObject *self, PyObject *args) {
    const CrewObject *own = (CrewObject *)self;
    int member;
    if (!PyArg_ParseTuple(args, "i", &member)) return NULL;
    if (member < 1 || member >= own->size) return PyErr_Format(PyExc_ValueError, "no such member");
    WITHOUT_GIL(serve(own->crew, member))
    return Py_NewRef(Py_None);
}

static PyObject *crew_call_out(PyObject *self, PyObject *args) {
    int count;
    if (!PyArg_ParseTuple(args, "i", &count)) return NULL;
    call_out(((CrewObject *)self)->crew, count);
    return Py_NewRef(Py_None);
}

static PyObject *crew_await_return(PyObject *self, PyObject *Py_UNUSED(args)) {
    WITHOUT_GIL(await_return(((CrewObject *)self)->crew))
    return Py_NewRef(Py_None);
}

static PyObject *crew_share(PyObject *self, PyObject *args) {
    PyObject *step;
    int members;
    if (!PyArg_ParseTuple(args, "Oi", &step, &members)) return NULL;
    if (Py_TYPE(step) != program_type) return PyObject_CallNoArgs(step);
    const Program *program = (Program *)step;
    WITHOUT_GIL(for (Py_ssize_t i = 0; i < program->count; i++) share(((CrewObject *)self)->crew, program->tasks[i], members))
    return Py_NewRef(Py_None);
}

static PyMethodDef crew_methods[] = {
    {"serve", crew_serve, METH_VARARGS, NULL},
    {"call_out", crew_call_out, METH_VARARGS, NULL},
    {"await_return", crew_await_return, METH_NOARGS, NULL},
    {"share", crew_share, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyMethodDef functions[] = {
    {"bind", bind, METH_VARARGS, NULL},
    {"join", join, METH_VARARGS, NULL},
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {"flush_denormals", set_flushing, METH_VARARGS, NULL},
    {"spin", spin, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__kernels(void) {
    static PyType_Slot slots[] = {{Py_tp_call, run_program}, {Py_tp_dealloc, free_program}, {0, NULL}};
    static PyType_Spec program = {"onert_cli.backends.train.native._kernels.Program", sizeof(Program), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyType_Slot crew_slots[] = {
        {Py_tp_new, make_crew}, {Py_tp_dealloc, drop_crew}, {Py_tp_methods, crew_methods}, {0, NULL}};
    static PyType_Spec crew = {"onert_cli.backends.train.native._kernels.Crew", sizeof(CrewObject), 0,
                               Py_TPFLAGS_DEFAULT, crew_slots};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernels", .m_size = -1,
                                     .m_methods = functions};
    program_type = (PyTypeObject *)PyType_FromSpec(&program);
    crew_type = program_type ? (PyTypeObject *)PyType_FromSpec(&crew) : NULL;
    PyObject *module = crew_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddType(module, program_type) < 0 || PyModule_AddType(module, crew_type) < 0))
        Py_CLEAR(module);
    return module;
}
