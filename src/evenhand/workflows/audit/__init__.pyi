from .steps import audit as audit
from .steps import audit_table as audit_table
