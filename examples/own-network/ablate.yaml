description: Which losses does the new masking need?
methods:
  diversity:
    method: mcm
    params: {masking: sharp.py:Sharp, epochs: 50}
  half hidden:
    method: mcm
    params: {masking: sharp.py:Sharp, epochs: 50}
    variant: {extra_loss: sharp.py:half_hidden, extra_weight: 10, diversity_weight: 0}
  neither:
    method: mcm
    params: {masking: sharp.py:Sharp, epochs: 50}
    variant: {diversity_weight: 0}
