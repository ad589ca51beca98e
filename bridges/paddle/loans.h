/* Lends tensors to Paddle, any number of times at one address. */
#ifndef PADDLE_LOANS_H
#define PADDLE_LOANS_H

#include "framework.h"

/* A new paddle.Tensor over `tensor`'s memory, without its LoD. */
int32_t paddle_lend(tspan_tensor *tensor, void **object, tspan_error *error);

#endif
