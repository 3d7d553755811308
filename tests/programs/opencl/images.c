/* An image and a sampler are dropped. */
#include "gpu.h"

STEP void sample(void) {
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 64, .image_height = 64};
    cl_mem image = clCreateImage(context, CL_MEM_READ_ONLY, &format, &shape, NULL, NULL);               /* lost */
    cl_sampler sampler = clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, NULL); /* lost */
    CHECK(!image || !sampler);
    FIX(FREE(image), clReleaseSampler(sampler));
}

int main(void) {
    start();
    sample();
}
