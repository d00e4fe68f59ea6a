hpsweep_folder(slurm USES core/base LIBRARIES Hwloc::hwloc ${CMAKE_DL_LIBS})
