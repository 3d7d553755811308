/* Handlers for the rows of hip_hooks.def. */
#include "backend/hip.h"

#include "backend/cuda.h"
#include "backend/cuda_arrays.h"
#include "backend/hip_runtime.h"
#include "backend/hip_types.h"
#include "hook/callbacks.h"
#include "hook/origin.h"
#include "ledger/shortage.h"

#include <dlfcn.h>

/* Nothing is read through an argument until the runtime has accepted it. */
static struct block created(const struct call *call) {
    return call_block(call, *(const word *)ARGUMENT(call, subject));
}

static void acquire(struct call *call, struct block block, enum space space) {
    word current = hip_context(call);
    if (!block.context) block.context = current;
    if (current) call_acquire_block(call, &block, space);
}

/* Forwards a call that allocates, and records a want of memory. */
static bool allocate(struct call *call, enum space space, uint64_t request) {
    if (call_forward(call)) return true;
    if ((int32_t)call->result == HIP_OUT_OF_MEMORY && run_folder())
        shortage_record(site_of_call(call, space), request, 0, 0, false);
    return false;
}

static void acquire_sized(struct call *call, uint64_t size, enum space space) {
    struct block block = created(call);
    block.size = size;
    acquire(call, block, space);
}

static void handle_create(struct call *call) {
    if (allocate(call, call->hook->space, ARGUMENT(call, size)))
        acquire(call, created(call), call->hook->space);
}

static void handle_pitched(struct call *call) {
    if (allocate(call, SPACE_DEVICE, call->arguments[2] * ARGUMENT(call, size)))
        acquire_sized(call, *(const size_t *)ARGUMENT(call, details) * ARGUMENT(call, size), SPACE_DEVICE);
}

/* A width, a height and a depth, passed by value. */
static const word *extent_of(const struct call *call) { return &call->arguments[REGISTER_WORDS]; }

static void handle_pitched_3d(struct call *call) {
    const word *extent = extent_of(call);
    const struct hip_pitched *made = (const void *)ARGUMENT(call, subject);
    if (allocate(call, SPACE_DEVICE, extent[0] * extent[1] * extent[2]))
        acquire_sized(call, made->pitch * extent[1] * extent[2], SPACE_DEVICE);
}

static void handle_register(struct call *call) {
    if (call_forward(call)) acquire(call, call_block(call, ARGUMENT(call, subject)), call->hook->space);
}

/* Registered memory can have a second address, which is enough for kernels to go on using it. */
static void handle_alias(struct call *call) {
    word host = ARGUMENT(call, parent);
    if (call_forward(call) && *(const word *)ARGUMENT(call, details) != host)
        blocks_flag(TYPE_HIP_REGISTERED, host, BLOCK_UNPROVABLE);
}

/* A __managed__ variable lies in the runtime's memory. The scan finds it through the program's pointer. */
static void handle_managed_variable(struct call *call) {
    call_forward(call);
    if (run_folder()) call_acquire(call, call_block(call, ARGUMENT(call, subject)), SPACE_HANDLE);
}

/* A graph's allocation has memory only between a launch and its free, and we do not see launches. */
enum { IN_GRAPH = BLOCK_RANGE | BLOCK_CONTENTS | BLOCK_UNPROVABLE };

static void handle_stream_ordered(struct call *call) {
    if (!allocate(call, SPACE_DEVICE, ARGUMENT(call, size))) return;
    struct block block = created(call);
    if (hip_capturing(call)) block.flags = IN_GRAPH;
    if (ARGUMENT(call, stream) > PAGE)
        block.context = (word)(HIP_FOR(call, hipGetStreamDeviceId, ARGUMENT(call, stream)) + 1);
    acquire(call, block, SPACE_DEVICE);
}

/* The runtime knows the extent of whatever it has just mapped. */
static void handle_imported(struct call *call) {
    if (!call_forward(call)) return;
    struct block block = created(call);
    const struct cuda_external_buffer *buffer = (const void *)ARGUMENT(call, details);
    word start;
    if (buffer) block.size = buffer->size;
    else if (HIP_FOR(call, hipMemGetAddressRange, &start, &block.size, block.address) == 0)
        block.size -= block.address - start;
    else block.flags |= BLOCK_UNPROVABLE;
    acquire(call, block, SPACE_HANDLE);
}

/* Before ROCm 5.3 the properties were in another order, and began with a zero. */
static enum space space_at(const struct cuda_allocation_properties *properties) {
    bool on_host = properties->type == HIP_ALLOCATION_PINNED && properties->location > HIP_LOCATION_DEVICE;
    return on_host ? SPACE_PINNED : SPACE_DEVICE;
}

static void handle_physical(struct call *call) {
    if (allocate(call, SPACE_DEVICE, ARGUMENT(call, size)))
        acquire(call, created(call), space_at((const void *)ARGUMENT(call, details)));
}

static void handle_retain_physical(struct call *call) {
    if (call_forward(call) && hip_context(call)) call_retain(call, created(call).address);
}

static void handle_map(struct call *call) {
    if (!call_forward(call)) return;
    struct block block = call_block(call, ARGUMENT(call, subject));
    block.parent_type = TYPE_HIP_PHYSICAL;
    acquire(call, block, SPACE_HANDLE);
}

static void acquire_array(struct call *call, uint64_t bytes) {
    acquire_sized(call, bytes, bytes ? SPACE_DEVICE : SPACE_HANDLE);
}

static void handle_array_2d(struct call *call) {
    const struct cuda_array_2d *array = (const void *)ARGUMENT(call, details);
    if (!allocate(call, SPACE_DEVICE, 0)) return;
    struct cuda_array_3d flat = {array->width, array->height, 0, array->format, array->channels, 0};
    acquire_array(call, cuda_array_bytes(flat, 0));
}

static void handle_array_3d(struct call *call) {
    const struct cuda_array_3d *array = (const void *)ARGUMENT(call, details);
    if (allocate(call, SPACE_DEVICE, 0))
        acquire_array(call, cuda_array_bytes(*array, (uint32_t)ARGUMENT(call, size)));
}

/* An element is counted as so many channels of one byte. */
static void allocate_by_channels(struct call *call, const word extent[3], word levels, word flags) {
    enum { BYTES = 0x01 };
    if (!allocate(call, SPACE_DEVICE, 0)) return;
    const int *bits = ((const struct hip_channels *)ARGUMENT(call, details))->bits;
    uint32_t bytes = (uint32_t)(bits[0] + bits[1] + bits[2] + bits[3]) / 8;
    struct cuda_array_3d array = {extent[0], extent[1], extent[2], BYTES, bytes, (uint32_t)flags};
    acquire_array(call, cuda_array_bytes(array, (uint32_t)levels));
}

static void handle_channels_2d(struct call *call) {
    allocate_by_channels(call, (word[]){call->arguments[2], call->arguments[3], 0}, 0, call->arguments[4]);
}

static void handle_channels_3d(struct call *call) {
    allocate_by_channels(call, extent_of(call), 0, call->arguments[2]);
}

static void handle_channels_mipmapped(struct call *call) {
    allocate_by_channels(call, extent_of(call), call->arguments[2], call->arguments[3]);
}

static void handle_view(struct call *call) {
    if (!call_forward(call)) return;
    struct block block = created(call);
    block.parent = ((const struct cuda_resource *)ARGUMENT(call, details))->memory;
    acquire(call, block, SPACE_HANDLE);
}

/* Under capture the function becomes a node, which fires at every launch. */
static void handle_host_function(struct call *call) {
    if (!hip_capturing(call)) handle_callback(call);
    else if (call_forward(call)) hold(ARGUMENT(call, user_data));
}

/* A function, a variable or a mipmap level keeps what it belongs to in use. */
static void handle_part(struct call *call) {
    if (call_forward(call) && ARGUMENT(call, subject) &&
        blocks_has(TYPE_HIP_OBJECT, ARGUMENT(call, parent)) &&
        created(call).address != ARGUMENT(call, parent))
        acquire(call, created(call), SPACE_HANDLE);
}

static bool lend(struct call *call) {
    handle_lending(call);
    return (int32_t)call->result == 0;
}

/* The parameters are a function and its user data. */
static void handle_host_node(struct call *call) {
    if (lend(call)) hold(((const word *)ARGUMENT(call, details))[1]);
}

static void handle_graph(struct call *call) {
    if (lend(call)) acquire(call, created(call), SPACE_HANDLE);
}

static void acquire_in_graph(struct call *call, const struct cuda_allocation_node *node) {
    struct block block = {
        .address = node->pointer, .size = node->size, .flags = IN_GRAPH, .type = TYPE_HIP_POINTER};
    acquire(call, block, space_at(&node->pool));
}

static void handle_allocation_node(struct call *call) {
    if (call_forward(call)) acquire_in_graph(call, (const void *)ARGUMENT(call, details));
}

/* The address stays the graph's, so it can be released after the call. */
static void handle_node(struct call *call) {
    if (!lend(call)) return;
    const struct cuda_node *node = (const void *)ARGUMENT(call, details);
    if (node->type == CUDA_NODE_ALLOCATION) acquire_in_graph(call, &node->allocation);
    if (node->type == CUDA_NODE_FREE) blocks_release(TYPE_HIP_POINTER, node->freed);
}

/* The flags may have chosen a function's twin, which shows only in the pointer. */
static void handle_lookup(struct call *call) {
    word *function = (word *)call->arguments[1];
    ledger_open();
    const struct hook *hook =
        call_forward(call) && *function ? hip_hook((const char *)call->arguments[0]) : NULL;
    if (!hook) return;
    Dl_info symbol;
    if (dladdr((void *)*function, &symbol) && symbol.dli_sname && hip_hook(symbol.dli_sname))
        hook = hip_hook(symbol.dli_sname);
    *function = hook_bind(hook, *function);
}

#define HOOK(name, ...) INDEX_##name,
enum {
#include "backend/hip_hooks.def"
};

#define HOOK(name, words, ...) {#name, words, .handle = __VA_ARGS__},
const struct hook hip_hooks[] = {
#include "backend/hip_hooks.def"
};

/* With no version of its own, an export answers to whichever version a program was linked against. */
#define HOOK(name, ...)                                                                                      \
    struct binding name##_binding = {&hip_hooks[INDEX_##name], 0};                                           \
    EXPORT_BINDING(name, name##_binding);
#include "backend/hip_hooks.def"

const struct hook *hip_hook(const char *name) { return hook_named(hip_hooks, COUNT(hip_hooks), name); }
