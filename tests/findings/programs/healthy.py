"""Programs whose memory rises, or looks wasted, for good reasons."""

import collections
import contextlib
import copy
import gc
import random

import torch
from kit import BATCH, CLASSES, WIDTH, adam, batch, gpt2, main, mlp, tokens, train, update
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.checkpoint import checkpoint_sequential


def growing_batches():
    model = mlp()
    optimizer = adam(model)
    for size in range(64, 512, 32):
        inputs, labels = batch(size)
        views = torch.cat([inputs, inputs.flip(1)])
        first, second = model(views).chunk(2)
        both = torch.cat([first, second], 1)
        cross_entropy(both, labels).backward()
        update(optimizer)


def random_lengths():
    random.seed(1)
    model = mlp()
    optimizer = adam(model)
    for _ in range(100):
        pieces = [batch(16)[0] for _ in range(random.randint(8, 16))]
        model(torch.cat(pieces)).sum().backward()
        update(optimizer)


def accumulation():
    model = mlp()
    optimizer = adam(model)
    for _ in range(3):
        batches = [batch() for _ in range(12)]
        losses = []
        for inputs, labels in batches:
            loss = cross_entropy(model(inputs), labels)
            loss.backward()
            losses.append(loss.detach())
        update(optimizer)


def bounded_history():
    model = mlp(outputs=1000)
    optimizer, recent, window = adam(model), collections.deque(maxlen=5), []
    for step in range(12):
        inputs, labels = batch()
        logits = model(inputs)
        cross_entropy(logits, labels).backward()
        update(optimizer)
        recent.append(logits.detach())
        window.append(logits.detach().softmax(1))
        if step % 4 == 3:
            window.clear()


def previous_and_first():
    model = mlp(outputs=1000)
    optimizer, samples, logits = adam(model), [], None
    for step in range(12):
        inputs, labels = batch()
        previous, logits = logits, model(inputs)
        cross_entropy(logits, labels).backward()
        update(optimizer)
        if step < 4:
            samples.append(logits.detach().clone())
    return {"last": len(previous)}


def running_total():
    model = mlp()
    optimizer, total = adam(model), 0
    for _ in range(10):
        inputs, labels = batch()
        loss = cross_entropy(model(inputs), labels)
        loss.backward()
        update(optimizer)
        total += loss.detach()


def evaluation_between_epochs():
    model = mlp()
    optimizer, best = adam(model), None
    for _ in range(4):
        train(model, optimizer)
        with torch.no_grad():
            predictions = [model(batch()[0]).argmax(1) for _ in range(6)]
        torch.cat(predictions)
        best = copy.deepcopy(model.state_dict())
    model.load_state_dict(best)


def warm_up_and_skipped_step():
    model = mlp()
    optimizer = adam(model)
    model(batch()[0]).sum().item()
    for step in range(6):
        inputs, labels = batch()
        loss = cross_entropy(model(inputs), labels)
        if step != 3:
            loss.backward()
            update(optimizer)


def slices_joined_once():
    model, inputs = mlp(outputs=1000), batch(8 * BATCH)[0]
    with torch.no_grad():
        pieces = [model(piece) for piece in inputs.split(BATCH)]
    torch.cat(pieces)


def short_history_that_is_still_filling():
    model = mlp()
    optimizer, losses = adam(model), collections.deque(maxlen=100)
    for _ in range(10):
        inputs, labels = batch()
        losses.append(cross_entropy(model(inputs), labels))
        losses[-1].backward()
        update(optimizer)


def generation():
    model = gpt2().eval()
    for _ in range(3):
        model.generate(tokens(2, 16), max_new_tokens=12, do_sample=False)


def generation_by_hand():
    model, cache = gpt2().eval(), None
    ids = latest = tokens(4, 8)
    with torch.no_grad():
        for _ in range(24):
            result = model(latest, past_key_values=cache)
            cache, latest = result.past_key_values, result.logits[:, -1:].argmax(-1)
            ids = torch.cat([ids, latest], 1)


def kv_cache_outside_any_module():
    project, latest = mlp(outputs=WIDTH), torch.randn(32, 1, WIDTH, device="cuda")
    cache = latest
    with torch.no_grad():
        for _ in range(32):
            cache = torch.cat([cache, project(latest)], 1)
            latest = nn.functional.scaled_dot_product_attention(latest, cache, cache)


def frozen_teacher_without_no_grad():
    student, teacher = gpt2(use_cache=False), gpt2(layers=4).requires_grad_(False).eval()
    optimizer = adam(student)
    for _ in range(4):
        ids = tokens()
        target = teacher(ids, output_hidden_states=True)
        mse_loss(student(ids).logits, target.logits).backward()
        update(optimizer)


def frozen_inference():
    model = mlp().requires_grad_(False)
    for _ in range(5):
        model(batch()[0]).argmax(1)


def features_computed_first():
    body, head = mlp(outputs=WIDTH), mlp(depth=1)
    with torch.no_grad():
        features = [body(batch()[0]) for _ in range(40)]
    optimizer = adam(head)
    for inputs in features[:5]:
        head(inputs).sum().backward()
        update(optimizer)


def gan():
    generator, critic = mlp(outputs=WIDTH), mlp(outputs=1)
    generator_optimizer, critic_optimizer = adam(generator), adam(critic)
    for _ in range(5):
        fake = generator(batch()[0])
        (critic(fake.detach()).mean() - critic(batch()[0]).mean()).backward()
        update(critic_optimizer)
        critic(fake).mean().backward()
        update(generator_optimizer)


def two_losses_from_one_graph():
    encoder, decoder = mlp(outputs=WIDTH), mlp()
    optimizer = adam(nn.Sequential(encoder, decoder))
    for _ in range(5):
        inputs, labels = batch()
        code = encoder(inputs)
        logits = decoder(code)
        cross_entropy(logits, labels).backward(retain_graph=True)
        logits.square().mean().backward(retain_graph=True)
        update(optimizer)


def unrolled_cell():
    cell, head = nn.GRUCell(WIDTH, WIDTH).cuda(), nn.Linear(WIDTH, CLASSES).cuda()
    optimizer = adam(nn.Sequential(cell, head))
    for length in (8, 10, 12, 14):
        state, states = None, []
        for _ in range(length):
            state = cell(batch(64)[0], state)
            states.append(state)
        head(torch.stack(states)).sum().backward()
        update(optimizer)


def rollouts():
    policy = mlp(outputs=4)
    optimizer = adam(policy)
    for _ in range(3):
        seen = []
        with torch.no_grad():
            for _ in range(32):
                seen.append(batch()[0])
                policy(seen[-1]).argmax(1)
        for observations in seen[:4]:
            policy(observations).sum().backward()
            update(optimizer)


def checkpointing():
    model = mlp(depth=8)
    optimizer = adam(model)
    for reentrant in (True, False) * 3:
        inputs, labels = batch()
        logits = checkpoint_sequential(model, 4, inputs.requires_grad_(), use_reentrant=reentrant)
        cross_entropy(logits, labels).backward()
        update(optimizer)


def sweep_with_collection():
    for _ in range(4):
        model = mlp()
        model.owner = [model]
        train(model, adam(model))
        del model
        gc.collect(1)


def master_weights():
    model = mlp(1024).half().float()
    train(model, adam(model), width=1024)


def peak_in_backward():
    model = mlp()
    train(model, torch.optim.AdamW(model.parameters()), size=8 * BATCH)


def loaded_and_used():
    torch.save(torch.randn(16 * BATCH, WIDTH, device="cuda"), "data.pt")
    torch.save(nn.Linear(WIDTH, 4096).cuda().state_dict(), "weights.pt")
    data, model = torch.load("data.pt"), nn.Linear(WIDTH, 4096, device="meta")
    model.load_state_dict(torch.load("weights.pt"), assign=True)
    optimizer = adam(model)
    for inputs in data.split(BATCH)[:4]:
        model(inputs).sum().backward()
        update(optimizer)


def batch_too_large_then_halved():
    model = mlp(depth=8)
    optimizer = adam(model)
    for size in (BATCH, BATCH, 1 << 23, BATCH, BATCH):
        try:
            model(torch.randn(size, WIDTH, device="cuda")).sum().backward()
        except torch.OutOfMemoryError:
            continue
        update(optimizer)
    return {"also": ["oom"]}


def dies_layer_by_layer():
    layers = [mlp(outputs=WIDTH, depth=1) for _ in range(24)]
    state = torch.randn(1 << 21, WIDTH, device="cuda")
    with contextlib.suppress(torch.OutOfMemoryError):
        for layer in layers:
            state = state + layer(state)
        state.sum().backward()
    return {"also": ["oom"]}


def layers_unfrozen_one_by_one():
    model = mlp(depth=8).requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for layer in model[::-2][:7]:
        layer.requires_grad_(True)
        model(batch()[0]).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)


def weights_built_in_a_loop():
    weights = [torch.randn(WIDTH, WIDTH, device="cuda") * 0.02 for _ in range(12)]
    for _ in range(4):
        state = batch()[0]
        for weight in weights:
            state = (state @ weight).relu()


def a_few_features_of_each_batch():
    model, features = mlp(width=4096), []
    with torch.no_grad():
        for _ in range(12):
            features.append(model(torch.randn(1 << 15, 4096, device="cuda"))[:, :8].clone())


main(globals())
