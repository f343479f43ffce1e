"""Several ranks on the simulated GPU, and one rank that stands for many."""

import sys
import textwrap

import pytest

MIB = 1 << 20

START = """
    import json, os, sys, torch, torch.distributed as dist
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(sys.argv[1])
"""

TRAIN = f"""{START}
    from torch.distributed.fsdp import fully_shard
    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024, bias=False) for _ in range(8))).cuda()
    if sys.argv[2] == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model)
    else:
        for part in (*model, model):
            fully_shard(part)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        model(torch.randn(8, 1024).cuda()).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    sys.stdout.write(f"{{torch.cuda.memory_allocated()}}\\n")
    dist.destroy_process_group()
"""
WEIGHTS = 32 * MIB


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_ddp_keeps_weights_moments_and_buckets(gpu, backend):
    ranks = gpu.run_ranks(TRAIN, 2, backend, "ddp", trace=False)
    assert [rank.json for rank in ranks] == pytest.approx([4 * WEIGHTS] * 2, abs=MIB)


def test_one_rank_of_many_holds_what_a_real_rank_does(gpu):
    together = gpu.run_ranks(TRAIN, 2, "nccl", "fsdp", trace=False)[0].json
    assert gpu.run(TRAIN, "nccl", "fsdp", world_size=2, trace=False).json == together
    of_many = gpu.run(TRAIN, "nccl", "fsdp", world_size=64, trace=False).json
    assert of_many == pytest.approx(3 * WEIGHTS / 64, rel=0.01)


def test_ddp_runs_as_one_rank_of_many(gpu):
    run = gpu.run(TRAIN, "nccl", "ddp", world_size=8, trace=False)
    assert run.json == pytest.approx(4 * WEIGHTS, abs=MIB)


@pytest.mark.parametrize("eagerly", [False, True])
def test_every_subgroup_of_a_mesh_has_its_own_size(gpu, eagerly):
    script = f"""
    import json, torch, torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    dist.init_process_group("nccl", device_id=torch.device("cuda:0") if {eagerly} else None)
    cube = init_device_mesh("cuda", (2, 4, 8), mesh_dim_names=("pp", "dp", "tp"))
    plane = init_device_mesh("cuda", (16, 4))
    groups = [*cube.get_all_groups(), *plane.get_all_groups(), dist.new_group([0, 5, 9])]
    groups.append(cube["dp", "tp"]._flatten().get_group())
    dist.new_group([1, 2])
    sums = []
    for group in groups:
        one = torch.ones(1, dtype=int, device="cuda")
        gathered = one.new_zeros(group.size())
        dist.all_gather_into_tensor(gathered, one, group=group)
        dist.reduce_scatter_tensor(one, gathered, group=group)
        sums.append(one.item())
    print(json.dumps(sums))
    dist.destroy_process_group()
    """
    assert gpu.run(script, world_size=64, trace=False).json == [2, 4, 8, 16, 4, 3, 32]


def test_fsdp_over_tensor_parallelism_holds_one_share_of_each_weight(gpu):
    script = f"""{START}
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import parallel
    mesh = init_device_mesh("cuda", (8, 8), mesh_dim_names=("dp", "tp"))
    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024, bias=False) for _ in range(8))).cuda()
    styles = (parallel.ColwiseParallel, parallel.RowwiseParallel)
    parallel.parallelize_module(model, mesh["tp"], {{str(i): styles[i % 2]() for i in range(8)}})
    fully_shard(model, mesh=mesh["dp"])
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(8, 1024).cuda()).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    print(torch.cuda.memory_allocated())
    """
    run = gpu.run(script, "nccl", world_size=64)
    assert run.json == pytest.approx(3 * WEIGHTS / 64, rel=0.01)
    assert not run.report()["doubts"]


def test_small_collectives_move_their_data(gpu):
    script = f"""{START}
    def mine(*values):
        return torch.tensor(values).cuda() + 10 * rank
    total, largest, gathered = mine(1, 2), mine(1), torch.empty(3, dtype=int).cuda()
    dist.all_reduce(total)
    dist.reduce(largest, 2, dist.ReduceOp.MAX)
    dist.all_gather_into_tensor(gathered, mine(5))
    part, swapped, passed, paired = mine(0), mine(0, 0, 0), mine(0), mine(1)
    dist.reduce_scatter_tensor(part, mine(1, 2, 3))
    dist.all_to_all_single(swapped, mine(1, 2, 3))
    ring = [dist.P2POp(dist.isend, mine(7), (rank + 1) % 3)]
    ring += [dist.P2POp(dist.irecv, passed, (rank - 1) % 3)]
    for request in dist.batch_isend_irecv(ring):
        request.wait()
    pair = dist.new_group([0, 2])
    if rank != 1:
        dist.all_reduce(paired, group=pair)
    objects, everyone = ["x" * (rank + 1), rank], [None] * 3
    dist.broadcast_object_list(objects, 1)
    dist.all_gather_object(everyone, f"rank {{rank}}")
    dist.barrier()
    tensors = [total, largest, gathered, part, swapped, passed, paired]
    print(json.dumps([*(tensor.tolist() for tensor in tensors), objects, everyone]))
    dist.destroy_process_group()
    """
    ranks = gpu.run_ranks(script, 3, "nccl", trace=False)
    assert ranks[2].json == [
        [33, 36],
        [21],
        [5, 15, 25],
        [39],
        [3, 13, 23],
        [17],
        [22],
        ["xx", 1],
        ["rank 0", "rank 1", "rank 2"],
    ]
    assert not any("vramtrace: warning" in rank.stderr for rank in ranks)


def test_a_dead_rank_is_an_error_and_not_a_hang(gpu):
    script = f"""{START}
    dist.barrier()
    if rank == 1:
        os._exit(3)
    dist.barrier()
    """
    first, second = gpu.run_ranks(script, 2, "nccl", trace=False, check=False, timeout=120)
    assert (first.status, second.status) == (1, 3)
    assert "another rank has ended" in first.stderr


@pytest.mark.slow
def test_gloo_is_refused_for_one_rank_of_many(gpu):
    run = gpu.run(START, "gloo", world_size=2, trace=False, check=False, timeout=120)
    assert run.status == 1
    assert "Use the nccl backend alone" in run.stderr


@pytest.mark.slow
def test_torchrun(gpu, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(textwrap.dedent(TRAIN))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run = gpu.command([*torchrun, *local, script, "nccl", "ddp"], gpus=2)
    assert list(map(int, run.stdout.split())) == pytest.approx([4 * WEIGHTS] * 2, abs=MIB)
    assert len(run.traces) == 2
