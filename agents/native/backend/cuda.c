/* Handlers for the rows of cuda_hooks.def. The runtime, static or not, and every framework end up in these
 * calls. */
#include "backend/cuda.h"

#include "backend/cuda_arrays.h"
#include "backend/cuda_driver.h"
#include "driver/drivers.h"
#include "hook/callbacks.h"
#include "hook/origin.h"

#include <dlfcn.h>
#include <string.h>

/* Nothing is read through an argument until the driver has accepted it. */
static struct block created(const struct call *call) {
    struct block block = call_block(call, *(const word *)ARGUMENT(call, subject));
    block.context = cuda_current_context();
    return block;
}

/* Forwards a call that allocates, and records a want of memory. */
static bool allocate(struct call *call, enum space space, uint64_t request) {
    if (call_forward(call)) return true;
    if ((int32_t)call->result == CUDA_OUT_OF_MEMORY && !is_driver(call->frame[1]) && run_folder())
        cuda_shortage(site_of_call(call, space), request, false);
    return false;
}

static void handle_create(struct call *call) {
    if (allocate(call, call->hook->space, ARGUMENT(call, size)))
        call_acquire(call, created(call), call->hook->space);
}

static void handle_pitched(struct call *call) {
    if (!allocate(call, SPACE_DEVICE, call->arguments[2] * ARGUMENT(call, size))) return;
    struct block block = created(call);
    block.size *= *(const size_t *)ARGUMENT(call, details);
    call_acquire(call, block, SPACE_DEVICE);
}

static void handle_register(struct call *call) {
    if (!call_forward(call)) return;
    struct block block = call_block(call, ARGUMENT(call, subject));
    block.context = cuda_current_context();
    call_acquire(call, block, call->hook->space);
}

/* A graph's allocation has memory only between a launch and its free, and we do not see launches. */
enum { IN_GRAPH = BLOCK_RANGE | BLOCK_CONTENTS | BLOCK_OUTLIVES | BLOCK_SPARSE | BLOCK_UNPROVABLE };

static void handle_stream_ordered(struct call *call) {
    if (!allocate(call, SPACE_DEVICE, ARGUMENT(call, size))) return;
    struct block block = created(call);
    unsigned type = 0;
    if (cuda_capturing(call)) block.flags = IN_GRAPH;
    else if (call->hook->details && block.address)
        (void)CUDA(cuPointerGetAttribute, &type, CUDA_ATTRIBUTE_MEMORY_TYPE, block.address);
    call_acquire(call, block, type == CUDA_MEMORY_TYPE_HOST ? SPACE_PINNED : SPACE_DEVICE);
}

static void handle_imported(struct call *call) {
    if (!call_forward(call)) return;
    struct block block = created(call);
    const struct cuda_external_buffer *buffer = (const void *)ARGUMENT(call, details);
    word start;
    if (buffer) block.size = buffer->size;
    else if (CUDA(cuMemGetAddressRange_v2, &start, &block.size, block.address) == 0)
        block.size -= block.address - start;
    else block.flags |= BLOCK_UNPROVABLE;
    call_acquire(call, block, SPACE_HANDLE);
}

static enum space space_at(const struct cuda_allocation_properties *properties) {
    return properties->location == CUDA_LOCATION_DEVICE ? SPACE_DEVICE : SPACE_PINNED;
}

static void handle_physical(struct call *call) {
    if (allocate(call, SPACE_DEVICE, ARGUMENT(call, size)))
        call_acquire(call, created(call), space_at((const void *)ARGUMENT(call, details)));
}

static void handle_retain_physical(struct call *call) {
    if (call_forward(call)) call_retain(call, *(const word *)ARGUMENT(call, subject));
}

static void handle_map(struct call *call) {
    if (!call_forward(call)) return;
    struct block block = call_block(call, ARGUMENT(call, subject));
    block.parent_type = TYPE_CUDA_PHYSICAL;
    block.context = cuda_current_context();
    call_acquire(call, block, SPACE_HANDLE);
}

/* One call may undo many mappings. The range stays reserved, so nobody else can be given it meanwhile. */
void handle_unmap_range(struct call *call) {
    bool excluded = copier_exclude();
    struct range range = {ARGUMENT(call, subject), ARGUMENT(call, subject) + ARGUMENT(call, size)};
    for (bool unmapped = call_forward(call); unmapped && range.start < range.end;) {
        struct released released = blocks_release(call->hook->type, range.start);
        blocks_settle(&released, true);
        if (!released.block.size) blocks_release_range(call->hook->type, range);
        range.start = released.block.size ? range.start + released.block.size : range.end;
    }
    copier_admit(excluded);
}

static void acquire_array(struct call *call, struct cuda_array_3d array) {
    struct block block = created(call);
    block.size = cuda_array_bytes(array, (uint32_t)ARGUMENT(call, size));
    call_acquire(call, block, block.size ? SPACE_DEVICE : SPACE_HANDLE);
}

static void handle_array_2d(struct call *call) {
    const struct cuda_array_2d *array = (const void *)ARGUMENT(call, details);
    if (allocate(call, SPACE_DEVICE, 0))
        acquire_array(
            call, (struct cuda_array_3d){array->width, array->height, 0, array->format, array->channels, 0});
}

static void handle_array_3d(struct call *call) {
    if (allocate(call, SPACE_DEVICE, 0))
        acquire_array(call, *(const struct cuda_array_3d *)ARGUMENT(call, details));
}

static void handle_view(struct call *call) {
    if (!call_forward(call)) return;
    struct block block = created(call);
    block.parent = ((const struct cuda_resource *)ARGUMENT(call, details))->memory;
    call_acquire(call, block, SPACE_HANDLE);
}

/* Under capture the function becomes a node, which fires at every launch. */
static void handle_host_function(struct call *call) {
    if (!cuda_capturing(call)) handle_callback(call);
    else if (call_forward(call)) hold(ARGUMENT(call, user_data));
}

/* The runtime loads a program's embedded kernels by itself, and the program has no handle to free. */
static void handle_load(struct call *call) {
    const void *image = (const void *)ARGUMENT(call, details);
    if (!call_forward(call) || !image) return;
    uint32_t magic;
    memcpy(&magic, image, sizeof magic);
    if (magic != CUDA_FATBIN_WRAPPER) call_acquire(call, created(call), SPACE_HANDLE);
}

/* The copier may be reading the module's variables. */
void handle_unload(struct call *call) {
    bool excluded = copier_exclude();
    handle_release(call);
    copier_admit(excluded);
}

/* A function, a variable or a mipmap level keeps what it belongs to in use. */
static void handle_part(struct call *call) {
    if (!call_forward(call) || !ARGUMENT(call, subject)) return;
    word whole = ARGUMENT(call, parent);
    if (blocks_has(TYPE_CUDA_OBJECT, whole) || blocks_has(TYPE_CUDA_PART, whole))
        call_acquire(call, created(call), SPACE_HANDLE);
}

/* The parameters are a function and its user data. */
static void handle_host_node(struct call *call) {
    handle_lending(call);
    if ((int32_t)call->result == 0) hold(((const word *)ARGUMENT(call, details))[1]);
}

static void handle_graph(struct call *call) {
    handle_lending(call);
    if ((int32_t)call->result == 0) call_acquire(call, created(call), SPACE_HANDLE);
}

static void acquire_in_graph(struct call *call, const struct cuda_allocation_node *node) {
    struct block block = {.address = node->pointer,
                          .size = node->size,
                          .context = cuda_current_context(),
                          .flags = IN_GRAPH,
                          .type = TYPE_CUDA_POINTER};
    call_acquire(call, block, space_at(&node->pool));
}

static void handle_allocation_node(struct call *call) {
    if (call_forward(call)) acquire_in_graph(call, (const void *)ARGUMENT(call, details));
}

/* The address stays the graph's, so it can be released after the call. */
static void handle_node(struct call *call) {
    handle_lending(call);
    if ((int32_t)call->result != 0) return;
    const struct cuda_node *node = (const void *)ARGUMENT(call, details);
    if (node->type == CUDA_NODE_ALLOCATION) acquire_in_graph(call, &node->allocation);
    if (node->type == CUDA_NODE_FREE) blocks_release(TYPE_CUDA_POINTER, node->freed);
}

static void handle_context(struct call *call) {
    if (call_forward(call))
        call_acquire(call, call_block(call, *(const word *)ARGUMENT(call, subject)), SPACE_HANDLE);
}

static void handle_lookup(struct call *call);

#define HOOK(name, ...) INDEX_##name,
enum {
#include "backend/cuda_hooks.def"
};

#define HOOK(name, words, ...) {#name, words, .handle = __VA_ARGS__},
const struct hook cuda_hooks[] = {
#include "backend/cuda_hooks.def"
};

/* For programs that are linked straight to the driver. */
#define HOOK(name, ...)                                                                                      \
    struct binding name##_binding = {&cuda_hooks[INDEX_##name], 0};                                          \
    EXPORT_BINDING(name, name##_binding);
#include "backend/cuda_hooks.def"

const struct hook *cuda_hook(const char *name) { return hook_named(cuda_hooks, COUNT(cuda_hooks), name); }

void cuda_forget_unloaded(void) {
#define HOOK(name, ...) STORE(name##_binding.real, 0);
#include "backend/cuda_hooks.def"
    cuda_forget_functions();
}

static void handle_unknown_form(struct call *call) {
    facts_unhooked("a form of a CUDA call that this version does not know");
    call_forward(call);
}

static const struct hook *some_form(const char *base) {
    size_t length = strlen(base);
    for (size_t i = 0; i < COUNT(cuda_hooks); i++) {
        const char *name = cuda_hooks[i].name;
        if (strncmp(name, base, length) == 0 && (name[length] == '\0' || name[length] == '_'))
            return &cuda_hooks[i];
    }
    return NULL;
}

/* The caller names a function without its suffix. Which form it was given shows only in the pointer. */
static void handle_lookup(struct call *call) {
    static const struct hook unknown_form = {"unknown", MAX_WORDS, .handle = handle_unknown_form};
    const char *base = (const char *)call->arguments[0];
    word *function = (word *)call->arguments[1];
    ledger_open();
    const struct hook *form = call_forward(call) && *function ? some_form(base) : NULL;
    if (!form) return;
    Dl_info symbol;
    bool exported =
        dladdr((void *)*function, &symbol) && (word)symbol.dli_saddr == *function && symbol.dli_sname;
    const struct hook *hook = exported ? cuda_hook(symbol.dli_sname) : NULL;
    if (hook || form->handle != handle_checked) *function = hook_bind(hook ? hook : &unknown_form, *function);
}
