from .filing import folders as folders
from .filing import folders_program as folders_program
from .housing import homes as homes
from .networks import burglary as burglary
from .networks import everyday as everyday
from .networks import everyday_table as everyday_table
from .retail import shop as shop
from .synthesis import music as music
