// The number by which a thread finds its share of a work group's elements. Vulkan does not promise that
// the lanes of a subgroup have consecutive values of LOCAL_X, so a kernel that shuffles counts by
// subgroups.

#if USES_SUBGROUPS
#define THREAD (SUBGROUP * SUBGROUP_SIZE + SUBGROUP_LANE)
#else
#define THREAD LOCAL_X
#endif
