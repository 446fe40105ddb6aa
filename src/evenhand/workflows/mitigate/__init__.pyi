from .steps import mitigate as mitigate
