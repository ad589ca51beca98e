/* Every function of the core, with its signature. The test ffi.headers compares this table with the
 * headers, name by name and type by type. */
#include "internal.h"
#include "tensorspan_arrow.h"
#include "tensorspan_share.h"

#define FUNCTION(name, signature, summary)                                                         \
    { #name, signature, summary, (void (*)(void))(name) }

#define OWNER "ptr<tspan_owner> owner, "
#define REQUEST "ptr<tspan_request> request, "
#define OPTIONS "ptr<tspan_channel_options> options, "
#define NEW_TENSOR "out tensor tensor, error)"
#define DEVICE "i32 device_type, i32 device_id, "
#define OUT_DEVICE "out i32 device_type, out i32 device_id, "
#define SHAPE_AND_TYPE "i64[i32] shape, dtype dtype, "

_Static_assert(TSPAN_NAME_SIZE == 32 && TSPAN_DESCRIPTION_SIZE == 2048, "the sizes written below");

/* clang-format off */
const tspan_function tsf_core_functions[] = {
    FUNCTION(tspan_version, "str()", "The running library's version"),
    FUNCTION(tspan_status_name, "str(i32 status)", "A status's name"),

    FUNCTION(tspan_dtype_size, "i64(dtype dtype)", "Bytes in one item"),
    FUNCTION(tspan_dtype_name, "status(dtype dtype, mut u8[32] name, error)",
             "Writes a type's name"),
    FUNCTION(tspan_dtype_parse, "status(str name, out dtype dtype, error)", "Reads a type's name"),
    FUNCTION(tspan_dtype_parse_typestr,
             "status(str typestr, out dtype dtype, out u32 flags, error)",
             "Reads a NumPy or CAI typestr"),

    FUNCTION(tspan_device_name, "status(" DEVICE "mut u8[32] name, error)",
             "Writes a device's name"),
    FUNCTION(tspan_device_parse, "status(str name, " OUT_DEVICE "error)", "Reads a device's name"),
    FUNCTION(tspan_device_of, "status(ptr address, " OUT_DEVICE "error)",
             "Asks the driver where an address is"),

    FUNCTION(tspan_stream_from_cuda, "stream(ptr cuda_stream)", "The stream of a CUstream"),
    FUNCTION(tspan_stream_to_cuda, "status(stream stream, out ptr cuda_stream, error)",
             "The CUstream to launch on"),
    FUNCTION(tspan_stream_query, "status(i32 device_id, stream stream, out i32 idle, error)",
             "Whether all work on a stream is done"),
    FUNCTION(tspan_stream_synchronize, "status(i32 device_id, stream stream, error)",
             "Blocks until all work on a stream is done"),
    FUNCTION(tspan_stream_wait,
             "status(i32 device_id, stream stream, i32 other_device_id, stream other, error)",
             "Makes one stream wait for another"),

    FUNCTION(tspan_tensor_info, "ptr<tspan_info>(tensor tensor)", "A tensor's description"),
    FUNCTION(tspan_tensor_retain, "tensor(tensor tensor)", "Adds a reference"),
    FUNCTION(tspan_tensor_release, "void(own tensor? tensor)", "Drops a reference"),
    FUNCTION(tspan_tensor_release_later, "void(own tensor? tensor)",
             "Queues the dropping of a reference"),
    FUNCTION(tspan_tensor_close, "status(own tensor tensor, error)",
             "Orders the producer's stream after the tensor's, and drops the reference"),
    FUNCTION(tspan_collect, "i64(i32 wait)", "Finishes the releases that were queued or waiting"),
    FUNCTION(tspan_set_collect_callback, "void(ptr<tspan_collect_fn> callback)",
             "Sets the function that is called when collecting would free much memory"),
    FUNCTION(tspan_tensor_record_stream, "status(tensor tensor, " REQUEST "error)",
             "Says that a tensor's memory is also used on another stream"),

    FUNCTION(tspan_tensor_from_buffer, "status(ptr<tspan_buffer> buffer, " OWNER NEW_TENSOR,
             "Imports native memory"),
    FUNCTION(tspan_tensor_from_dlpack,
             "status(own ptr<DLManagedTensorVersioned> managed, " OWNER NEW_TENSOR,
             "Imports a DLPack tensor"),
    FUNCTION(tspan_tensor_from_dlpack_legacy,
             "status(own ptr<DLManagedTensor> managed, " OWNER NEW_TENSOR,
             "Imports an unversioned DLPack tensor"),
    FUNCTION(tspan_tensor_from_cai, "status(ptr<tspan_cai> cai, " OWNER NEW_TENSOR,
             "Imports a CUDA Array Interface description"),

    FUNCTION(tspan_tensor_require, "status(tensor source, " REQUEST NEW_TENSOR,
             "Hands a tensor over to meet a request"),
    FUNCTION(tspan_tensor_to_dlpack,
             "status(tensor source, " REQUEST "out ptr<DLManagedTensorVersioned> managed, error)",
             "Exports a DLPack tensor"),
    FUNCTION(tspan_tensor_to_dlpack_legacy,
             "status(tensor source, " REQUEST "out ptr<DLManagedTensor> managed, error)",
             "Exports an unversioned DLPack tensor"),
    FUNCTION(tspan_tensor_to_cai, "status(tensor source, i32 version, ptr<tspan_cai> cai, error)",
             "Fills in a CUDA Array Interface description"),
    FUNCTION(tspan_tensor_empty, "status(" SHAPE_AND_TYPE REQUEST NEW_TENSOR,
             "Allocates row-major memory"),
    FUNCTION(tspan_tensor_copy, "status(tensor source, " REQUEST NEW_TENSOR,
             "Makes a row-major copy"),
    FUNCTION(tspan_tensor_copy_into,
             "status(tensor source, tensor destination, stream stream, error)",
             "Copies between tensors of one shape and type"),

    FUNCTION(tspan_tensor_from_arrow,
             "status(ptr<ArrowSchema> schema, ptr<ArrowArray> array, " OWNER NEW_TENSOR,
             "Imports an Arrow array, and moves it"),
    FUNCTION(tspan_tensor_to_arrow,
             "status(tensor source, " REQUEST
             "ptr<ArrowSchema> schema, ptr<ArrowArray> array, error)",
             "Fills in an Arrow schema and array"),

    FUNCTION(tspan_bridge_open, "status(str name, out bridge bridge, error)", "Loads a bridge"),
    FUNCTION(tspan_bridge_find, "status(str kind, ptr object, out bridge bridge, error)",
             "Finds the bridge whose framework made an object"),
    FUNCTION(tspan_bridge_count, "i32()", "Searches for bridges and counts them"),
    FUNCTION(tspan_bridge_name_at, "str(i32 index)", "A known bridge's name"),
    FUNCTION(tspan_bridge_name, "str(bridge bridge)", "A bridge's name"),
    FUNCTION(tspan_bridge_kind, "str(bridge bridge)", "The C type of a bridge's objects"),
    FUNCTION(tspan_bridge_import, "status(bridge bridge, object object, " REQUEST NEW_TENSOR,
             "Imports a framework's object"),
    FUNCTION(tspan_bridge_export,
             "status(bridge bridge, tensor source, " REQUEST "out object object, error)",
             "Exports to a framework"),
    FUNCTION(tspan_bridge_release, "void(bridge bridge, own object? object)",
             "Drops a framework's object"),
    FUNCTION(tspan_bridge_empty, "status(bridge bridge, " SHAPE_AND_TYPE REQUEST NEW_TENSOR,
             "Allocates with a framework's allocator"),
    FUNCTION(tspan_bridge_current_stream,
             "status(bridge bridge, " DEVICE "ptr<tspan_stream_info> info, error)",
             "A framework's current stream"),
    FUNCTION(tspan_bridge_register,
             "status(ptr<tspan_bridge_entry_fn> entry, out bridge bridge, error)",
             "Adds a bridge that is linked into the program"),
    FUNCTION(tspan_bridge_describe, "ptr<tspan_bridge_table>(bridge bridge)",
             "A bridge's declarations"),

    FUNCTION(tspan_option_set, "status(i32 option, i64 value, error)", "Sets an option"),
    FUNCTION(tspan_option_get, "status(i32 option, out i64 value, error)", "Reads an option"),
    FUNCTION(tspan_report, "status(u32 flags, mut u8[] text, out i64 length, error)",
             "Describes the version, driver, GPUs and bridges"),

    FUNCTION(tspan_tensor_is_shared, "i32(tensor tensor)",
             "Whether another process can map a tensor"),
    FUNCTION(tspan_tensor_to_fd,
             "status(tensor source, out i32 fd, mut u8[2048] description, "
             "out i64 description_size, error)",
             "Exports a shared tensor as a file descriptor"),
    FUNCTION(tspan_tensor_from_fd, "status(i32 fd, u8[] description, " NEW_TENSOR,
             "Imports a shared tensor from a file descriptor"),

    FUNCTION(tspan_channel_pair, "status(" OPTIONS "out channel first, out channel second, error)",
             "Makes two connected channels"),
    FUNCTION(tspan_channel_connect, "status(str path, " OPTIONS "out channel channel, error)",
             "Connects to a listener"),
    FUNCTION(tspan_channel_adopt, "status(i32 fd, " OPTIONS "out channel channel, error)",
             "Takes a connected socket"),
    FUNCTION(tspan_listener_open, "status(str path, " OPTIONS "out listener listener, error)",
             "Listens at a path"),
    FUNCTION(tspan_listener_accept,
             "status(listener listener, i64 timeout, out channel channel, error)",
             "Accepts a connection"),
    FUNCTION(tspan_listener_fd, "i32(listener listener)", "A listener's descriptor, to poll"),
    FUNCTION(tspan_channel_fd, "i32(channel channel)", "A channel's descriptor, to poll"),
    FUNCTION(tspan_listener_close, "void(own listener? listener)", "Closes a listener"),
    FUNCTION(tspan_channel_close, "void(own channel? channel)", "Closes a channel"),
    FUNCTION(tspan_channel_send,
             "status(channel channel, tensor[] tensors, u8[] meta, i32 copy, i64 timeout, error)",
             "Sends one message"),
    FUNCTION(tspan_channel_recv,
             "status(channel channel, " REQUEST "i64 timeout, out message message, error)",
             "Receives one message"),
    FUNCTION(tspan_channel_empty, "status(channel channel, " SHAPE_AND_TYPE REQUEST NEW_TENSOR,
             "Allocates in one of a channel's segments"),
    FUNCTION(tspan_message_count, "i64(message message)", "Tensors in a message"),
    FUNCTION(tspan_message_tensor, "status(message message, i64 index, " NEW_TENSOR,
             "One of a message's tensors"),
    FUNCTION(tspan_message_meta, "ptr(message message)", "A message's metadata"),
    FUNCTION(tspan_message_meta_size, "i64(message message)", "Bytes of metadata in a message"),
    FUNCTION(tspan_message_release, "void(own message? message)", "Drops a message"),
};
/* clang-format on */

const int32_t tsf_core_function_count = sizeof tsf_core_functions / sizeof tsf_core_functions[0];
