"""Unmodified programs run on the simulated GPU, and hold the memory that they should."""

import re
import textwrap

import pytest

MIB = 1 << 20

PRELUDE = """
import json, torch
from torch import nn

def size(tensors):
    return sum(-(-t.numel() * t.element_size() // 512) * 512 for t in tensors)

def finish(**facts):
    print(json.dumps({"peak": torch.cuda.max_memory_allocated(), **facts}))

def train(model, loss_of, autocast=False):
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler(enabled=autocast)
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("cuda", enabled=autocast):
            loss = loss_of(model)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    weights = size(model.parameters())
    finish(weights=weights, with_state=len(optimizer.state), tensors=len(list(model.parameters())))
"""

MODELS = {
    "gpt2": "GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=128))",
    "llama": "LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, hidden_size=64,"
    " intermediate_size=128, num_attention_heads=2, vocab_size=128))",
    "t5": "T5ForConditionalGeneration(T5Config(num_layers=2, d_model=64, d_ff=128, num_heads=2,"
    " vocab_size=128, decoder_start_token_id=0))",
}
TRANSFORMERS = """
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM
from transformers import T5Config, T5ForConditionalGeneration
"""


@pytest.fixture
def run(gpu):
    def run_untraced(body, *, imports="", **options):
        result = gpu.run(PRELUDE + imports + textwrap.dedent(body), trace=False, **options)
        assert not re.search("lacks|nvml|Graph is empty", result.stderr)
        return result.json

    return run_untraced


def assert_trained(facts):
    """Weights, gradients and Adam's two moments were all on the device at once."""
    assert facts["with_state"] == facts["tensors"]
    assert facts["peak"] >= 4 * facts["weights"] > 0


@pytest.mark.parametrize("expandable", [False, True])
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("model", ["gpt2", "llama"])
def test_language_model(run, model, autocast, expandable):
    script = f"""
        ids = torch.randint(128, (2, 32)).cuda()
        train({MODELS[model]}.cuda(), lambda model: model(ids, labels=ids).loss, {autocast})
    """
    conf = f"expandable_segments:{expandable}"
    assert_trained(run(script, imports=TRANSFORMERS, alloc_conf=conf))


@pytest.mark.parametrize("model", ["resnet18", "vit_b_32", "mobilenet_v3_small"])
def test_torchvision(run, model):
    script = f"""
        import torchvision
        torch.backends.cudnn.benchmark = {model == "resnet18"}
        with torch.device("cuda"):
            model, images = torchvision.models.{model}(), torch.randn(2, 3, 224, 224)
        train(model, lambda model: model(images).sum(), autocast=True)
    """
    assert_trained(run(script))


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_recurrent_network(run, kind):
    script = f"""
        import warnings
        warnings.simplefilter("error")
        model = nn.{kind}(24, 64, num_layers=2, bidirectional=True, dropout=0.1).cuda()
        assert len({{p.untyped_storage().data_ptr() for p in model.parameters()}}) == 1
        flat = model.weight_ih_l0.untyped_storage().nbytes()
        assert flat == 4 * sum(p.numel() for p in model.parameters())
        train(model, lambda model: model(torch.randn(10, 4, 24).cuda())[0].sum())
    """
    assert_trained(run(script))


@pytest.mark.parametrize("model", MODELS)
def test_trainer(run, model):
    script = f"""
        from transformers import Trainer, TrainingArguments
        rows = [{{"input_ids": ids, "labels": ids, "attention_mask": torch.ones_like(ids)}}
                for ids in torch.randint(1, 128, (8, 16))]
        settings = TrainingArguments("out", per_device_train_batch_size=2, num_train_epochs=1,
            gradient_accumulation_steps=2, bf16=True, logging_steps=1, eval_strategy="epoch")
        trainer = Trainer({MODELS[model]}, settings, train_dataset=rows, eval_dataset=rows)
        steps = trainer.train().global_step
        finish(steps=steps, weights=size(trainer.model.parameters()))
    """
    facts = run(script, imports=TRANSFORMERS)
    assert facts["steps"] == 2
    assert facts["peak"] >= 4 * facts["weights"]


def test_peft(run):
    script = f"""
        import peft
        model = peft.get_peft_model({MODELS["llama"]}, peft.LoraConfig(r=4)).cuda()
        ids = torch.randint(128, (2, 32)).cuda()
        train(model, lambda model: model(ids, labels=ids).loss)
    """
    assert run(script, imports=TRANSFORMERS)["with_state"] == 2 * 2 * 2  # layers, Q and V, A and B


def test_lightning(run):
    script = """
        import lightning

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(512, 512)

            def training_step(self, batch):
                loss = self.layer(batch).sum()
                self.log("loss", loss, prog_bar=True)
                return loss

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())

        trainer = lightning.Trainer(max_epochs=1, precision="16-mixed", logger=False)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(6, 512), 2, pin_memory=True))
        print()
        finish(steps=trainer.global_step)
    """
    facts = run(script)
    assert facts["steps"] == 3
    assert facts["peak"] >= 4 * MIB


@pytest.mark.parametrize("model", ["t4", "a100-80gb", "l4", "h100-80gb", "b200", "rtx5090"])
def test_fused_attention_never_holds_the_scores(run, model):
    script = """
        q = torch.randn(1, 4, 4096, 64, dtype=torch.half, device="cuda", requires_grad=True)
        nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True).sum().backward()
        finish()
    """
    assert run(script, model=model)["peak"] < 4 * 4096 * 4096 * 2 / 4


@pytest.mark.parametrize("options", ["", "do_sample=True, top_p=0.9"])
def test_generation_runs_to_its_limit(run, options):
    script = f"""
        ids = torch.randint(3, 128, (2, 8)).cuda()
        finish(shape={MODELS["llama"]}.cuda().generate(ids, max_new_tokens=5, {options}).shape)
    """
    assert run(script, imports=TRANSFORMERS)["shape"] == [2, 13]


def test_data_parallel(run):
    script = """
        model = nn.DataParallel(nn.Linear(1024, 1024).cuda())
        model(torch.randn(8, 1024).cuda()).sum().backward()
        finish(peaks=[torch.cuda.max_memory_allocated(device) for device in range(2)])
    """
    assert min(run(script, gpus=2)["peaks"]) >= 8 * MIB  # a replica and its gradient


def test_device_map_spreads_a_model(run):
    script = f"""
        {MODELS["llama"].replace("layers=2", "layers=8")}.save_pretrained("model")
        model = LlamaForCausalLM.from_pretrained("model", device_map="auto")
        model(torch.randint(128, (2, 8)).cuda())
        finish(devices=sorted({{p.device.index for p in model.parameters()}}))
    """
    assert run(script, imports=TRANSFORMERS, gpus=2)["devices"] == [0, 1]


GRAPH = """
    model, batch = nn.Linear(256, 256).cuda(), torch.randn(4096, 256).cuda()
    model(batch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = model(batch)
    before = torch.cuda.memory_allocated()
    graph.replay()
"""


def test_graph_capture(run):
    script = f"""{GRAPH}
    pools = {{tuple(s["segment_pool_id"]) for s in torch.cuda.memory_snapshot()}}
    finish(pools=len(pools), growth=torch.cuda.memory_allocated() - before)
    """
    facts = run(script)
    assert (facts["pools"], facts["growth"]) == (2, 0)


def test_stream_ordered_backend(run):
    script = f"""{GRAPH}
    assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    train(nn.Linear(1024, 1024).cuda(), lambda model: model(torch.randn(8, 1024).cuda()).sum())
    """
    assert_trained(run(script, alloc_conf="backend:cudaMallocAsync"))


def test_profiler(run):
    script = """
        with torch.profiler.profile(profile_memory=True) as profile:
            kept = torch.ones(1 << 20, device="cuda") + 1
        finish(most=max(event.device_memory_usage for event in profile.events()))
    """
    assert run(script)["most"] == 4 * MIB


def test_fourier_transform(run):
    script = """
        finish(shape=torch.fft.rfft(torch.randn(4, 1024, device="cuda")).shape)
    """
    assert run(script)["shape"] == [4, 513]


def test_linear_algebra(run):
    script = """
        x = nn.init.orthogonal_(torch.empty(64, 64, device="cuda"))
        linalg = torch.linalg
        results = [linalg.inv(x), linalg.cholesky(x), linalg.eigh(x)[1], linalg.svd(x)[0]]
        finish(shapes=[result.shape for result in results])
    """
    assert run(script)["shapes"] == [[64, 64]] * 4


def test_an_operator_compiled_at_first_use(run):
    script = """
        jitted = torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) { return x; }")
        finish(shape=jitted(torch.randn(5, device="cuda")).shape)
    """
    assert run(script)["shape"] == [5]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compile(run, mode, tmp_path):
    script = f"""
        import os
        os.environ.update(TORCHINDUCTOR_CACHE_DIR="{tmp_path}", TRITON_CACHE_DIR="{tmp_path}")
        torch._inductor.config.compile_threads = 1
        model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.LayerNorm(256)).cuda()
        batch = torch.randn(64, 256).cuda()
        train(torch.compile(model, mode="{mode}"), lambda model: model(batch).sum())
    """
    assert_trained(run(script))


@pytest.mark.parametrize("model", ["t4", "a10g", "l4", "a100-40gb", "h200", "b200", "rtx5090"])
def test_cubs_algorithms_run_on_each_architecture(gpu, model):
    script = """
        import torch
        table = torch.nn.Embedding(100, 8).cuda()
        table(torch.zeros(12288, dtype=torch.long).cuda()).cumsum(0).sort(0)[0].sum().backward()
        print(list(table.weight.grad.shape))
    """
    assert gpu.run(script, model=model).json == [100, 8]


def test_a_wheels_renamed_copy_of_the_runtime_is_stood_in_for(gpu):
    script = """
        import ctypes, json, pathlib, torch
        packages = pathlib.Path(torch.__file__).parents[1]
        [copy] = packages.glob("torchvision.libs/libcudart*")
        host = torch.empty(1 << 20, dtype=torch.uint8)
        address, size = ctypes.c_void_p(host.data_ptr()), ctypes.c_size_t(host.nbytes)
        status = ctypes.CDLL(copy).cudaHostRegister(address, size, 0)
        print(json.dumps([copy.name.startswith("libcudart.so"), status]))
    """
    assert gpu.run(script, trace=False).json == [False, 0]
