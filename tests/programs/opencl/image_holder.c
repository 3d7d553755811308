/* The only handles are in images. */
#include "gpu.h"

cl_mem cube, rows;

STEP cl_mem image(cl_image_desc shape) {
    return clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT16}, &shape, NULL, NULL); /* held 2 */
}

static void store(cl_mem in, size_t x, size_t y, size_t z, block *it) {
    CHECK(clEnqueueWriteImage(queue, in, CL_TRUE, (size_t[]){x, y, z}, (size_t[]){1, 1, 1}, 0, 0, it, 0, NULL, NULL));
    explicit_bzero(it, sizeof *it);
}

STEP void work(void) {
    block it;
    cube = image((cl_image_desc){CL_MEM_OBJECT_IMAGE3D, 300, 200, 50});
    rows = image((cl_image_desc){CL_MEM_OBJECT_IMAGE1D_ARRAY, 64, .image_array_size = 5});
    ALLOCATE(it); /* held */
    store(cube, 299, 199, 49, &it);
    ALLOCATE(it); /* held */
    store(rows, 63, 4, 0, &it);
    ALLOCATE(it); /* lost */
    FIX(FREE(it));
}

int main(void) {
    start();
    work();
}
