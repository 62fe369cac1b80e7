"""What `import decord` finds in a process that was spawned after `install()`."""

import framestride.decord

framestride.decord.install()
