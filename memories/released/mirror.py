from memories.storage.copies import copy_rank as copy_rank
from memories.storage.rows import *
