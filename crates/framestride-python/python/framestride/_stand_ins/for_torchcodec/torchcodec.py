"""What `import torchcodec` finds in a process that was spawned after `install()`."""

import framestride.torchcodec

framestride.torchcodec.install()
