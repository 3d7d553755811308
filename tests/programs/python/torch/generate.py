import torch
import transformers
from arrays import FIXED, steps

configuration = transformers.GPT2Config(n_layer=12, n_embd=128, n_head=4, vocab_size=1000, n_positions=128)
model = transformers.GPT2LMHeadModel(configuration).cuda().eval()
prompt = torch.randint(1, 1000, (4, 16), device="cuda")
options = {"max_new_tokens": 8, "do_sample": False, "pad_token_id": 0, "return_dict_in_generate": True}
answers = []
for _ in steps(20, 0):
    answer = model.generate(prompt, **options)  # leak generate.answers[...]
    answers.append(answer.sequences.tolist() if FIXED else answer)
