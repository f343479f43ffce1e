#include "report/analysis/core/cures.h"

#include "report/base/memory.h"
#include "report/model/evidence.h"

#define PLAIN 0
#define KERAS_POLICY                                                                               \
    "keras.mixed_precision.set_global_policy(\"mixed_float16\") before the model is built"

/* clang-format off */
static const struct {
    enum cure cure;
    uint64_t library;
    const char *words; /* each "%s" stands for a detail */
} rows[] = {
    {CURE_SMALLER_BATCH, SEEN_TENSORFLOW, "Halve batch_size and give the optimizer "
        "gradient_accumulation_steps=2, or wrap the repeated block in tf.recompute_grad."},
    {CURE_LESS_STATE, SEEN_TENSORFLOW, "Use a lighter optimizer, such as keras.optimizers.Adafactor, "
        "or set trainable=False on some layers. MirroredStrategy would not help: each GPU holds "
        "all the weights and state."},
    {CURE_DROP_RESULTS, SEEN_TENSORFLOW, "Where your code keeps these results, keep "
        "`.numpy()` or `float(...)` instead, which leaves the GPU."},
    {CURE_GATHER_ON_CPU, SEEN_TENSORFLOW, "Each `tf.concat` needs twice the result's size. Keep "
        "each piece's `.numpy()`, and join them once after the loop."},
    {CURE_WEIGHT_COPIES, SEEN_TENSORFLOW, "Models or copies of their weights are likely kept. Keep "
        "`model.get_weights()`, which is on the host, and call `keras.backend.clear_session()` "
        "between models."},
    {CURE_BF16, SEEN_TENSORFLOW, KERAS_POLICY},
    {CURE_FP16, SEEN_TENSORFLOW, KERAS_POLICY},
    {CURE_CHECKPOINTING, SEEN_TENSORFLOW, "call each repeated block through tf.recompute_grad"},
    {CURE_ACCUMULATION, SEEN_TENSORFLOW, "batch_size=%s, and gradient_accumulation_steps=%s in "
        "the optimizer"},
    {CURE_DATA_PARALLEL, SEEN_TENSORFLOW, "build and compile the model under "
        "tf.distribute.MirroredStrategy().scope()"},
    {CURE_SMALLER_BATCH, SEEN_JAX, "Halve the batch and wrap the optimizer in optax.MultiSteps, or "
        "wrap the repeated block in jax.checkpoint."},
    {CURE_LESS_STATE, SEEN_JAX, "Donate the weights and the optimizer's state, shard them over "
        "several GPUs, or use a lighter optimizer, such as optax.adafactor."},
    {CURE_DROP_RESULTS, SEEN_JAX, "Where your code keeps these results, keep `jax.device_get(...)` "
        "or `float(...)` instead, which leaves the GPU."},
    {CURE_GATHER_ON_CPU, SEEN_JAX, "Each `concatenate` needs twice the result's size. Keep each "
        "piece's `jax.device_get(...)`, and join them once after the loop."},
    {CURE_WEIGHT_COPIES, SEEN_JAX, "Earlier weights or state are likely kept in a list or a dict. "
        "Keep `jax.device_get(...)` of those that you need."},
    {CURE_ACCUMULATION, SEEN_JAX, "batches of %s, and optax.MultiSteps(optimizer, %s)"},

    {CURE_SMALLER_BATCH, SEEN_HF_TRAINER, "Halve per_device_train_batch_size and double "
        "gradient_accumulation_steps, or set gradient_checkpointing=True."},
    {CURE_SMALLER_BATCH, SEEN_LIGHTNING, "Halve the batch and double accumulate_grad_batches, or "
        "turn on gradient checkpointing."},
    {CURE_SMALLER_BATCH, PLAIN, "Halve the batch and accumulate gradients, or turn on gradient "
        "checkpointing."},
    {CURE_LESS_STATE, SEEN_HF_TRAINER, "Set fsdp or deepspeed in TrainingArguments, choose a "
        "lighter optim, or train with LoRA."},
    {CURE_LESS_STATE, SEEN_LIGHTNING, "Set strategy=\"fsdp\", use a lighter optimizer, or train "
        "fewer parameters."},
    {CURE_LESS_STATE, PLAIN, "Shard the model (FSDP, ZeRO), use a lighter optimizer, or train "
        "fewer parameters."},
    {CURE_BUCKET_VIEW, SEEN_HF_TRAINER, "Before `train()`, set "
        "`trainer.accelerator.ddp_handler.gradient_as_bucket_view = True`."},
    {CURE_BUCKET_VIEW, SEEN_LIGHTNING, "Pass `strategy=DDPStrategy(gradient_as_bucket_view=True)` "
        "to the Trainer."},
    {CURE_BUCKET_VIEW, SEEN_ACCELERATE, "Pass `kwargs_handlers=[DistributedDataParallelKwargs("
        "gradient_as_bucket_view=True)]` to the Accelerator."},
    {CURE_BUCKET_VIEW, PLAIN, "Pass `gradient_as_bucket_view=True` to DistributedDataParallel."},
    {CURE_SLICED_LOSS, SEEN_HF_TRAINER, "Set `use_liger_kernel=True` in TrainingArguments (it "
        "needs the liger-kernel package), which never holds all the logits. Or lower the batch "
        "size for each device, and raise `gradient_accumulation_steps`."},
    {CURE_GATHER_ON_CPU, SEEN_HF_TRAINER, "Trainer gathers every batch's predictions on the GPU. "
        "Set `eval_accumulation_steps=1` in TrainingArguments, or reduce the logits with "
        "Trainer's `preprocess_logits_for_metrics`."},
    {CURE_GATHER_ON_CPU, PLAIN, "Each `cat` needs twice the result's size. Move each piece with "
        "`.cpu()` and join them once, after the loop, or keep only the metric."},
    {CURE_DROP_RESULTS, SEEN_LIGHTNING, "Use `self.log(..., on_epoch=True)`, or keep "
        "`.detach().cpu()` in `%s` and clear it at each epoch's end."},
    {CURE_DROP_RESULTS, PLAIN, "Keep `.item()` or `.detach().cpu()` in `%s`: "
        "`.detach()` alone leaves the tensor on the GPU."},
    {CURE_LOAD_ON_CPU, SEEN_LIGHTNING, "Pass `map_location=\"cpu\"` to `load_from_checkpoint`, "
        "and move the model afterwards."},
    {CURE_LOAD_ON_CPU, PLAIN, "Pass `map_location=\"cpu\"` to `torch.load`: `load_state_dict` "
        "copies each tensor to where it belongs. Then `del` the checkpoint. If the file holds "
        "a whole model, `del` the old one before loading it."},
    {CURE_KEEP_16_BITS, SEEN_PEFT, "`prepare_model_for_kbit_training` casts every weight that is "
        "not quantized. Leave it out and call `model.gradient_checkpointing_enable()` yourself, "
        "or cast the frozen weights back afterwards."},
    {CURE_KEEP_16_BITS, PLAIN, "Frozen weights gain nothing from fp32. Cast only those with "
        "`requires_grad`, and run the model under `torch.autocast`."},
    {CURE_FUSED_ADAMW, SEEN_HF_TRAINER, "Set `optim=\"adamw_torch_fused\"` in TrainingArguments, "
        "or pass `fused=True` if you make the optimizer yourself."},
    {CURE_OPTIMIZER_OPTION, SEEN_LIGHTNING, "Pass %s in `configure_optimizers`"},
    {CURE_OPTIMIZER_OPTION, PLAIN, "Pass %s"},
    {CURE_BF16, SEEN_HF_TRAINER, "TrainingArguments(bf16=True)"},
    {CURE_BF16, SEEN_LIGHTNING, "Trainer(precision=\"bf16-mixed\")"},
    {CURE_BF16, SEEN_ACCELERATE, "Accelerator(mixed_precision=\"bf16\")"},
    {CURE_BF16, PLAIN, "torch.autocast(\"cuda\", torch.bfloat16) around the forward pass"},
    {CURE_FP16, SEEN_HF_TRAINER, "TrainingArguments(fp16=True)"},
    {CURE_FP16, SEEN_LIGHTNING, "Trainer(precision=\"16-mixed\")"},
    {CURE_FP16, SEEN_ACCELERATE, "Accelerator(mixed_precision=\"fp16\")"},
    {CURE_FP16, PLAIN, "torch.autocast(\"cuda\") around the forward pass, and a GradScaler"},
    {CURE_CHECKPOINTING, SEEN_DIFFUSERS, "model.enable_gradient_checkpointing()"},
    {CURE_CHECKPOINTING, SEEN_HF_TRAINER | SEEN_TRANSFORMERS,
        "TrainingArguments(gradient_checkpointing=True)"},
    {CURE_CHECKPOINTING, SEEN_TRANSFORMERS, "model.gradient_checkpointing_enable()"},
    {CURE_ACCUMULATION, SEEN_HF_TRAINER, "TrainingArguments(per_device_train_batch_size=%s, "
        "gradient_accumulation_steps=%s)"},
    {CURE_ACCUMULATION, SEEN_LIGHTNING, "batch_size=%s in the DataLoader, and "
        "Trainer(accumulate_grad_batches=%s)"},
    {CURE_ACCUMULATION, SEEN_DEEPSPEED, "train_micro_batch_size_per_gpu %s and "
        "gradient_accumulation_steps %s in DeepSpeed's config"},
    {CURE_ACCUMULATION, SEEN_ACCELERATE, "batch_size=%s in the DataLoader, and "
        "Accelerator(gradient_accumulation_steps=%s)"},
    {CURE_ACCUMULATION, PLAIN, "batches of %s, and one optimizer step for every %s calls of "
        "backward()"},
    {CURE_FIRST_LAYERS, SEEN_TRANSFORMERS, "model.gradient_checkpointing_enable(), then keep "
        ".gradient_checkpointing on only in the first %s"},
    {CURE_FIRST_LAYERS, PLAIN, "call the first %s through "
        "torch.utils.checkpoint.checkpoint"},
    {CURE_LOSS_IN_PARTS, SEEN_HF_TRAINER, "in Trainer.compute_loss, run lm_head and the loss on %s "
        "slices of the tokens, each through torch.utils.checkpoint.checkpoint"},
    {CURE_LOSS_IN_PARTS, PLAIN, "run the output layer and the loss on %s slices of the tokens, "
        "each through torch.utils.checkpoint.checkpoint"},
    {CURE_FUSED_ARGUMENT, SEEN_HF_TRAINER, "TrainingArguments(optim=\"adamw_torch_fused\")"},
    {CURE_FROZEN_16_BITS, SEEN_TRANSFORMERS, "from_pretrained(..., dtype=%s) for the frozen model, "
        "under autocast"},
    {CURE_FROZEN_16_BITS, PLAIN, "w.data = w.data.to(%s) for each frozen weight, under autocast"},
    {CURE_FROZEN_4_BITS, SEEN_DIFFUSERS, "from_pretrained(..., quantization_config=diffusers."
        "BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype=%s))"},
    {CURE_FROZEN_4_BITS, SEEN_TRANSFORMERS, "from_pretrained(..., quantization_config="
        "BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype=%s))"},
    {CURE_FROZEN_4_BITS, PLAIN, "bitsandbytes.nn.Linear4bit(..., compute_dtype=%s) in place of each "
        "frozen nn.Linear"},
    /* The Adafactor of transformers makes several fp32 copies of each weight that it updates. */
    {CURE_ADAFACTOR, SEEN_HF_TRAINER, "Trainer(optimizer_cls_and_kwargs=(torch.optim.Adafactor, {}))"},
    {CURE_ADAFACTOR, PLAIN, "torch.optim.Adafactor(model.parameters())"},
    {CURE_SHARDING, SEEN_HF_TRAINER, "TrainingArguments(fsdp=\"full_shard auto_wrap\")"},
    {CURE_SHARDING, SEEN_LIGHTNING, "Trainer(strategy=\"fsdp\")"},
    {CURE_SHARDING, PLAIN, "torch.distributed.fsdp.fully_shard on each %s, then on the model"},
};
/* clang-format on */

char *cure_words_with(enum cure cure, uint64_t evidence, const char *detail, const char *second)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].cure == cure && (evidence & rows[i].library) == rows[i].library)
            return xasprintf(rows[i].words, detail, second);
    return NULL;
}

char *cure_words(enum cure cure, uint64_t evidence, const char *detail)
{
    return cure_words_with(cure, evidence, detail, "");
}
