/* Lends tensors to Paddle.
 *
 * Paddle keeps DLPack deleters in one table, keyed by address, and runs them under that table's
 * lock. A second import of an address would lose one deleter and run the other too early, and a
 * deleter that dropped another imported tensor would deadlock. So an address goes through DLPack
 * once at a time, and its deleter only queues.
 */
#ifndef PADDLE_LOANS_H
#define PADDLE_LOANS_H

#include "cpython.h"

/* A new paddle.Tensor over `tensor`. */
int32_t paddle_lend(const DLPackExchangeAPI *exchange, tspan_tensor *tensor, void **object,
                    tspan_error *error);

#endif
