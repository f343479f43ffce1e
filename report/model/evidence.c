#include "report/model/evidence.h"

#include <string.h>

#include "preload/format.h"
#include "report/model/user_code.h"

/* A rule holds where all of its conditions do. */
struct python_rule {
    const char *file;       /* is in the path, from the start of a component */
    const char *package;    /* the same, in a library that is installed or checked out */
    const char *methods;    /* one of these words is the function's own name */
    const char *ancestor;   /* `self` is one of these */
    const char *class_part; /* is in the name of the class of `self` */
    uint64_t set, clear;
};

#define MODULE_PY "torch/nn/modules/module.py"
#define FSDP2 "torch/distributed/fsdp/_fully_shard/"
#define FSDP2_OLD "torch/distributed/_composable/fsdp/"
#define FSDP2_SHARDING " _init_sharded_param reset_sharded_param _move_states_to_device "
#define FSDP2_TRAFFIC " unshard wait_for_unshard post_backward to_sharded_post_forward "
#define ZERO "deepspeed/runtime/zero/"
#define TENSORFLOW "tensorflow/python/"
#define NOT_OPTIMIZER (SEEN_OPTIMIZER | SEEN_ADAM)
#define CLASSIFIER_LOSS (SEEN_LOSS | SEEN_CLASSIFIER_LOSS)

/* clang-format off */
static const struct python_rule python_rules[] = {
    {.file = MODULE_PY, .methods = " _wrapped_call_impl _call_impl ",
     .set = SEEN_MODULE_CALL, .clear = NOT_OPTIMIZER},
    {.methods = " forward ", .ancestor = "Module", .set = SEEN_MODULE_CALL, .clear = NOT_OPTIMIZER},
    {.file = "torch/autograd/__init__.py", .methods = " backward grad ",
     .set = SEEN_BACKWARD, .clear = SEEN_ACTIVITY | SEEN_LOSS | SEEN_COMMUNICATION},
    {.file = "torch/autograd/__init__.py", .methods = " _make_grads ", .set = SEEN_BACKWARD_SEED},
    {.file = "torch/autograd/function.py", .methods = " apply ", .set = SEEN_CUSTOM_FUNCTION},
    {.methods = " __torch_dispatch__ ", .set = SEEN_WRAPPER},
    {.file = "torch/distributed/tensor/", .set = SEEN_WRAPPER},
    {.file = "torch/_functorch/eager_transforms.py", .set = SEEN_WRAPPER},
    {.package = "transformers/cache_utils.py", .set = SEEN_KV_CACHE},
    {.file = "torch/utils/checkpoint.py", .set = SEEN_CHECKPOINT},
    {.file = "torch/utils/checkpoint.py", .methods = " backward recompute_fn ",
     .set = SEEN_RECOMPUTE},

    {.file = "torch/optim/", .set = SEEN_OPTIMIZER},
    {.file = "torch/optim/adam", .set = SEEN_ADAM},
    {.ancestor = "Optimizer", .set = SEEN_OPTIMIZER},
    {.class_part = "Adam", .set = SEEN_ADAM},
    {.methods = " zero_grad ", .set = SEEN_ZERO_GRAD},
    /* An optimizer that is given a closure runs the whole step inside its own. */
    {.methods = " closure _wrap_closure training_step ", .clear = NOT_OPTIMIZER},
    {.file = "torch/nn/utils/clip_grad.py", .set = SEEN_GRADIENT_CARE},
    {.file = "grad_scaler.py", .methods = " unscale_ update ", .set = SEEN_GRADIENT_CARE},

    {.methods = " __init__ ", .ancestor = "Module", .set = SEEN_MODULE_INIT},
    {.file = "torch/nn/modules/", .methods = " __init__ ", .set = SEEN_MODULE_INIT},
    {.file = "torch/nn/parameter.py", .methods = " materialize ",
     .set = SEEN_MODULE_INIT, .clear = SEEN_MODULE_CALL},
    {.file = "torch/nn/modules/", .methods = " _apply flatten_parameters ", .set = SEEN_MODULE_MOVE},
    {.methods = " from_pretrained set_module_tensor_to_device inject_adapter add_adapter "
                "load_adapter get_peft_model prepare_model_for_kbit_training "
                "resize_token_embeddings ", .set = SEEN_MODEL_LOAD},
    {.file = "transformers/core_model_loading.py", .set = SEEN_MODEL_LOAD},
    {.file = "torch/serialization.py", .set = SEEN_TORCH_LOAD},
    {.file = "safetensors/torch.py", .set = SEEN_TORCH_LOAD},
    {.file = "copy.py", .methods = " deepcopy ", .set = SEEN_DEEPCOPY},
    {.ancestor = "AveragedModel", .set = SEEN_AVERAGING},
    {.class_part = "EMA", .set = SEEN_AVERAGING},
    {.class_part = "ModelEma", .set = SEEN_AVERAGING},
    {.class_part = "MovingAverage", .set = SEEN_AVERAGING},

    /* A loss may run a network of its own. */
    {.methods = " forward ", .ancestor = "Module", .clear = SEEN_LOSS},
    {.ancestor = "_Loss", .set = SEEN_LOSS},
    {.package = "transformers/loss/", .set = CLASSIFIER_LOSS},
    {.file = "torch/nn/functional.py", .methods = " cross_entropy nll_loss ",
     .set = CLASSIFIER_LOSS},
    {.file = "torch/nn/functional.py",
     .methods = " mse_loss l1_loss smooth_l1_loss huber_loss kl_div ctc_loss binary_cross_entropy "
                "binary_cross_entropy_with_logits ", .set = SEEN_LOSS},
    {.file = "torch/utils/data/", .set = SEEN_BATCH_LOADING},
    {.methods = " send_to_device _prepare_input move_data_to_device ", .set = SEEN_BATCH_LOADING},
    {.file = "torch/nn/parallel/scatter_gather.py", .methods = " scatter ",
     .set = SEEN_BATCH_LOADING},
    {.package = "transformers/generation/", .set = SEEN_GENERATION},
    {.file = "vllm/v1/", .set = SEEN_SERVER},
    {.file = "vllm/worker/cache_engine.py", .set = SEEN_KV_CACHE},
    {.file = "vllm/v1/worker/extensible_kv_cache.py", .set = SEEN_KV_CACHE},
    {.file = "vllm/v1/worker/", .methods = " allocate_kv_cache _allocate_kv_cache "
                                           "_allocate_kv_cache_tensors ", .set = SEEN_KV_CACHE},
    {.file = "vllm/v1/", .methods = " _initialize_kv_caches load_model determine_available_memory "
                                    "initialize_from_config compile_or_warm_up_model "
                                    "extend_kv_cache ", .set = SEEN_SERVER_START},
    {.file = "vllm/model_executor/model_loader/", .set = SEEN_MODEL_LOAD},

    {.file = "torch/distributed/distributed_c10d.py", .set = SEEN_COMMUNICATION},
    {.file = "torch/nn/parallel/replicate.py", .set = SEEN_COMMUNICATION},
    {.file = "torch/nn/parallel/distributed.py", .set = SEEN_DDP},
    {.file = "torch/nn/parallel/distributed.py",
     .methods = " __init__ _pre_forward _post_forward ", .set = SEEN_COMMUNICATION},
    {.file = "torch/distributed/fsdp/", .set = SEEN_FSDP},
    {.file = FSDP2_OLD, .set = SEEN_FSDP},
    {.file = FSDP2, .methods = FSDP2_SHARDING, .set = SEEN_MODEL_LOAD, .clear = SEEN_MODULE_CALL},
    {.file = FSDP2_OLD, .methods = FSDP2_SHARDING, .set = SEEN_MODEL_LOAD,
     .clear = SEEN_MODULE_CALL},
    {.file = FSDP2, .methods = FSDP2_TRAFFIC, .set = SEEN_COMMUNICATION},
    {.file = FSDP2_OLD, .methods = FSDP2_TRAFFIC, .set = SEEN_COMMUNICATION},
    {.file = "torch/distributed/fsdp/",
     .methods = " unshard pre_unshard init_flat_param_attributes _post_backward_hook ",
     .set = SEEN_COMMUNICATION},
    {.file = "torch/distributed/", .methods = " foreach_reduce _post_backward_hook ",
     .set = SEEN_GRADIENT_STORE},

    {.ancestor = "DeepSpeedOptimizer", .methods = " __init__ step ", .set = SEEN_OPTIMIZER},
    {.file = ZERO, .methods = " _setup_for_real_optimizer ",
     .set = SEEN_COMMUNICATION | SEEN_GRADIENT_STORE},
    {.file = ZERO, .methods = " _create_fp32_partitions initialize_optimizer_states ",
     .clear = SEEN_COMMUNICATION | SEEN_GRADIENT_STORE},
    {.file = ZERO,
     .methods = " flatten_dense_tensors_aligned _create_fp16_partitions_with_defragmentation "
                "_partition_param ",
     .set = SEEN_MODEL_LOAD, .clear = SEEN_OPTIMIZER | SEEN_COMMUNICATION | SEEN_GRADIENT_STORE},
    {.file = ZERO,
     .methods = " all_gather all_gather_coalesced wait setup_buckets average_tensor "
                "allreduce_bucket __avg_scatter_grads __avg_scatter_contiguous_grads ",
     .set = SEEN_COMMUNICATION, .clear = SEEN_GRADIENT_STORE},

    {.file = TENSORFLOW, .set = SEEN_TENSORFLOW},
    {.ancestor = "TFLayer", .methods = " __call__ ", .set = SEEN_MODULE_CALL},
    {.ancestor = "Layer", .file = "keras/src/engine/", .methods = " __call__ ",
     .set = SEEN_MODULE_CALL},
    {.file = TENSORFLOW "eager/backprop.py", .methods = " gradient jacobian batch_jacobian ",
     .set = SEEN_BACKWARD, .clear = SEEN_ACTIVITY | SEEN_LOSS},
    {.file = TENSORFLOW "ops/gradients_util.py", .methods = " _GradientsHelper ",
     .set = SEEN_BACKWARD, .clear = SEEN_ACTIVITY | SEEN_LOSS},
    {.file = TENSORFLOW "ops/custom_gradient.py", .methods = " inner ", .set = SEEN_CHECKPOINT},
    {.file = TENSORFLOW "ops/custom_gradient.py", .methods = " inner_recompute_grad ",
     .set = SEEN_RECOMPUTE | SEEN_CHECKPOINT},
    {.file = TENSORFLOW "distribute/mirrored_run.py", .set = SEEN_MIRRORED},
    {.file = TENSORFLOW "distribute/cross_device_ops.py", .set = SEEN_COMMUNICATION},
    {.file = TENSORFLOW "ops/resource_variable_ops.py", .methods = " _init_from_args ",
     .set = SEEN_MODULE_INIT},
    {.file = TENSORFLOW "eager/polymorphic_function/",
     .methods = " _initialize_uninitialized_variables ", .set = SEEN_MODULE_INIT},
    {.ancestor = "UnliftedInitializerVariable", .methods = " __init__ ", .set = SEEN_MODULE_INIT},
    {.file = "keras/src/backend/common/variables.py", .methods = " __init__ ",
     .set = SEEN_MODULE_INIT},
    {.file = "keras/src/backend/common/variables.py", .methods = " _maybe_autocast ",
     .set = SEEN_AUTOCAST},
    {.file = "keras/src/optimizers/", .set = SEEN_OPTIMIZER},
    {.file = "keras/src/losses/", .set = SEEN_LOSS},
    {.file = "keras/src/trainers/compile_utils.py", .ancestor = "CompileLoss", .set = SEEN_LOSS},
    {.file = TENSORFLOW "data/", .set = SEEN_BATCH_LOADING},

    {.file = "/jax/_src/", .set = SEEN_JAX},
    {.file = "/jax/_src/api.py", .methods = " vjp _vjp ", .set = SEEN_TAPE},
    {.file = "/jax/_src/interpreters/ad.py", .methods = " backward_pass backward_pass3 ",
     .set = SEEN_BACKWARD, .clear = SEEN_ACTIVITY | SEEN_TAPE},
    {.file = "/flax/linen/module.py", .methods = " apply ", .set = SEEN_MODULE_CALL},
    {.file = "/flax/linen/module.py", .methods = " init init_with_output ",
     .set = SEEN_MODULE_INIT},
    {.file = "/optax/", .methods = " update update_fn apply_updates ", .set = SEEN_OPTIMIZER},
    {.file = "/optax/losses/", .set = SEEN_LOSS},

    {.class_part = "Attention", .set = SEEN_ATTENTION, .clear = SEEN_MLP},
    {.class_part = "Attn", .set = SEEN_ATTENTION, .clear = SEEN_MLP},
    {.class_part = "MLP", .set = SEEN_MLP},
    {.class_part = "Mlp", .set = SEEN_MLP},
    {.class_part = "FeedForward", .set = SEEN_MLP},
    {.class_part = "FFN", .set = SEEN_MLP},
    {.class_part = "LayerFF", .set = SEEN_MLP},
    {.class_part = "Moe", .set = SEEN_MLP},
    {.class_part = "Intermediate", .set = SEEN_MLP},
    {.methods = " _ff_block feed_forward_chunk ", .set = SEEN_MLP},
    {.class_part = "Norm", .set = SEEN_NORM},
    {.class_part = "Embedding", .set = SEEN_EMBEDDING},

    {.package = "transformers/", .set = SEEN_TRANSFORMERS},
    {.ancestor = "PreTrainedModel", .set = SEEN_TRANSFORMERS},
    {.package = "transformers/trainer", .set = SEEN_HF_TRAINER},
    {.file = "accelerate/accelerator.py", .set = SEEN_ACCELERATE},
    {.package = "lightning/", .set = SEEN_LIGHTNING},
    {.package = "pytorch_lightning/", .set = SEEN_LIGHTNING},
    {.file = "lightning/pytorch/loops/", .set = SEEN_LIGHTNING},
    {.package = "diffusers/models/", .set = SEEN_DIFFUSERS},
    {.package = "deepspeed/", .set = SEEN_DEEPSPEED},
    {.file = "deepspeed/runtime/", .set = SEEN_DEEPSPEED},
    {.package = "peft/", .set = SEEN_PEFT},
    {.file = "torch/_dynamo/convert_frame.py", .set = SEEN_COMPILING},
    {.file = "torch/_inductor/compile_fx.py", .methods = " compile_fx_inner ", .set = SEEN_COMPILING},
    {.file = "torch/_inductor/runtime/", .methods = " autotune_to_one_config coordinate_descent_tuning ",
     .set = SEEN_COMPILING},
    {.file = "torch/_inductor/", .set = SEEN_COMPILED},
    {.file = "torch/_functorch/_aot_autograd/", .set = SEEN_COMPILED},
};
/* clang-format on */

static const struct {
    const char *part; /* is in the function's name */
    uint64_t set;
} native_rules[] = {
    {"autograd::Engine::evaluate_function", SEEN_BACKWARD},
    {"autocast::cached_cast", SEEN_AUTOCAST},
    {"CUDABlasWorkspace", SEEN_WORKSPACE},
    {"CUDABlasLtWorkspace", SEEN_WORKSPACE},
    {"CUDABlasHandle", SEEN_WORKSPACE},
    {"CUDABlasLtHandle", SEEN_WORKSPACE},
    {"getNewWorkspace", SEEN_WORKSPACE},
    {"CublasLtWorkspace", SEEN_WORKSPACE},
    {"allocate_workspace", SEEN_WORKSPACE},
    {"DTensor", SEEN_WRAPPER},
    {"cudnn", SEEN_CUDNN},
    {"native::empty_like", SEEN_RESULT},
    {"ScratchAllocator::AllocateBytes", SEEN_WORKSPACE},
    {"Autotun", SEEN_TUNING},
    {"RedzoneAllocator", SEEN_TUNING},
    {"GpuCompiler::", SEEN_TUNING},
    {"c10d::", SEEN_COMMUNICATION},
    {"c10d::Reducer::initialize_buckets", SEEN_DDP_BUCKET},
    {"_ops::addmm", SEEN_MATMUL},
    {"_ops::mm", SEEN_MATMUL},
    {"_ops::bmm", SEEN_MATMUL},
    {"_ops::matmul", SEEN_MATMUL},
    {"_ops::linear", SEEN_MATMUL},
    {"_ops::conv", SEEN_MATMUL},
    {"_ops::scaled_dot_product_attention", SEEN_ATTENTION},
    {"_scaled_dot_product_attention_math", SEEN_MATH_ATTENTION},
};

static const struct {
    const char *names;
    uint64_t set;
} operator_kinds[] = {
    {" empty_memory_format empty_strided ", SEEN_OP_FILL | SEEN_OP_EMPTY},
    {" zeros ones full arange arange_start arange_start_step "
     "eye eye_m linspace ",
     SEEN_OP_FILL},
    {" rand randn randint randint_low rand_generator randn_generator randint_generator "
     "randint_low_generator randperm randperm_generator rand_like randn_like randint_like "
     "normal_float_float ",
     SEEN_OP_RANDOM},
    {" zeros_like ones_like empty_like full_like new_zeros new_ones new_empty new_full clone ",
     SEEN_OP_LIKE},
    {" _to_copy to_device to_dtype to_dtype_layout to_other ", SEEN_OP_COPY},
    {" index_Tensor index_select gather stack cat contiguous roll one_hot ", SEEN_OP_GATHER},
    {" gather stack cat contiguous roll clone to_dtype rand_like randn_like zeros_like ones_like "
     "empty_like full_like new_zeros new_ones new_empty new_full ",
     SEEN_OP_DERIVED},
};

bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if (at > words && at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool has_components(const char *path, const char *part)
{
    for (const char *at = path; (at = strstr(at, part)); at++)
        if (at == path || at[-1] == '/')
            return true;
    return false;
}

/* A user's own folder may have a library's name, but does not lie in site-packages, or in the `src`
 * of a checkout of that name. */
static bool is_in_package(const char *path, const char *part)
{
    AUTO_FREE char *installed = xasprintf("-packages/%s", part);
    AUTO_FREE char *checkout = xasprintf("%.*s/src/%s", (int)strcspn(part, "/"), part, part);
    return strstr(path, installed) || strstr(path, checkout);
}

static bool rule_holds(const struct python_rule *rule, const struct frame *frame, const char *path)
{
    const char *dot = strrchr(frame->function, '.');
    return (!rule->methods || has_word(rule->methods, dot ? dot + 1 : frame->function)) &&
           (!rule->ancestor || has_word(frame->self_ancestry, rule->ancestor)) &&
           (!rule->class_part || strstr(frame->self_class, rule->class_part)) &&
           (!rule->file || has_components(path, rule->file)) &&
           (!rule->package || (strstr(path, rule->package) && is_in_package(path, rule->package)));
}

/* Of an operator of TensorFlow's, or of what JAX does beside running functions. */
static uint64_t work_evidence(const char *name)
{
    if (strstr(name, "MatMul") || !strncmp(name, "Conv", strlen("Conv")) || !strcmp(name, "Einsum"))
        return SEEN_MATMUL;
    if (!strcmp(name, "SameWorkerRecvDone"))
        return SEEN_BATCH_LOADING;
    return !strcmp(name, "compile") ? SEEN_TUNING : 0;
}

struct frame_evidence frame_evidence(const struct frame *frame)
{
    struct frame_evidence found = {0};
    if (!strcmp(frame->file, TRACE_NODE_MARK))
        return (struct frame_evidence){
            .set = SEEN_GRAPH_NODE | (work_evidence(frame->function) & SEEN_BATCH_LOADING)};
    if (!strcmp(frame->file, TRACE_OPERATOR_MARK) || !strcmp(frame->file, TRACE_COMPILED_MARK))
        return (struct frame_evidence){.set = work_evidence(frame->function)};
    if (!frame->is_python) {
        for (size_t i = 0; i < COUNT_OF(native_rules); i++)
            if (strstr(frame->function, native_rules[i].part))
                found.set |= native_rules[i].set;
        return found;
    }
    AUTO_FREE char *path = path_with_slashes(frame->file);
    for (size_t i = 0; i < COUNT_OF(python_rules); i++) {
        if (rule_holds(&python_rules[i], frame, path)) {
            found.set = (found.set & ~python_rules[i].clear) | python_rules[i].set;
            found.clear |= python_rules[i].clear;
        }
    }
    return found;
}

uint64_t operator_evidence(const char *name)
{
    uint64_t evidence = 0;
    for (size_t i = 0; i < COUNT_OF(operator_kinds); i++)
        evidence |= has_word(operator_kinds[i].names, name) ? operator_kinds[i].set : 0;
    return evidence;
}
