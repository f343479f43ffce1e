"""`python loops.py LIBRARY [--leak]` runs that library's own training loop, with or without a leak
in the user's part of it, and prints the path to the leak's holder."""

import json
import sys

import torch
from torch.utils.data import DataLoader, TensorDataset

LEAKS = "--leak" in sys.argv


def keep(history, tensor):
    history.append(tensor.detach() if LEAKS else tensor.detach().cpu())


def lightning_trainer():
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = torch.nn.Linear(256, 1000)

        def training_step(self, batch):
            logits = self.network(batch[0])
            return {"loss": torch.nn.functional.cross_entropy(logits, batch[1]), "logits": logits}

        def validation_step(self, batch):
            self.log("validation", self.training_step(batch)["loss"])

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), fused=True)

    class Recorder(lightning.Callback):
        def __init__(self):
            self.history = []

        def on_train_batch_end(self, trainer, module, outputs, *_):
            keep(self.history, outputs["logits"])

    data = DataLoader(TensorDataset(torch.randn(1024, 256), torch.randint(9, (1024,))), 256)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    recorder = Recorder()
    trainer = lightning.Trainer(max_epochs=3, devices=1, callbacks=[recorder], **quiet)
    trainer.fit(Classifier(), data, data)
    return "recorder.history"


def trl_trainer():
    from datasets import Dataset
    from tokenizers import Tokenizer, models
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
    from trl import SFTConfig, SFTTrainer

    class Recording(SFTTrainer):
        def compute_loss(self, model, inputs, *arguments, **options):
            embedded = self.model.get_input_embeddings()(inputs["input_ids"])
            keep(self.embeddings, embedded)
            return super().compute_loss(model, inputs, *arguments, **options)

    words = Tokenizer(models.WordLevel({str(word): word for word in range(256)}, unk_token="0"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="1", pad_token="0")
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=256, num_attention_heads=4, **sizes))
    rows = Dataset.from_dict({"input_ids": torch.randint(2, 256, (64, 128)).tolist()})
    quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True}
    settings = SFTConfig("out", max_steps=8, per_device_train_batch_size=4, **quiet)
    trainer = Recording(model, settings, train_dataset=rows, processing_class=tokenizer)
    trainer.embeddings = []
    trainer.train()
    return "trainer.embeddings"


def timm_recipe():
    """timm's wheel has the parts of its train.py, and not the script."""
    import timm.data
    import timm.loss
    import timm.optim
    import timm.scheduler
    import timm.utils

    model = timm.create_model("resnet10t", num_classes=100).cuda()
    optimizer = timm.optim.create_optimizer_v2(model, "sgd", lr=0.1, momentum=0.9)
    scheduler, _ = timm.scheduler.create_scheduler_v2(optimizer, num_epochs=2)
    average, scaler = timm.utils.ModelEmaV3(model), timm.utils.NativeScaler()
    criterion, meter = timm.loss.LabelSmoothingCrossEntropy(), timm.utils.AverageMeter()
    meter.history = []
    batches = [(torch.zeros(32, 3, 64, 64, dtype=torch.uint8), torch.zeros(32).long())] * 4
    for epoch in range(2):
        for images, labels in timm.data.loader.PrefetchLoader(batches):
            with torch.autocast("cuda"):
                features = model.forward_features(images)
                loss = criterion(model.forward_head(features), labels)
            scaler(loss, optimizer, clip_grad=1.0, parameters=model.parameters())
            optimizer.zero_grad()
            average.update(model)
            meter.update(loss.item())
            keep(meter.history, features)
        scheduler.step(epoch + 1)
    return "meter.history"


print(json.dumps(globals()[sys.argv[1]]()))
