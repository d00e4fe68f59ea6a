# These folders decide. They use no MPI, clock or thread.
hpsweep_folder(sweep/config USES core/base LIBRARIES tomlplusplus::tomlplusplus utfcpp muparser::muparser
               boost_headers)
hpsweep_folder(sweep/history USES sweep/config)
hpsweep_folder(sweep/search USES sweep/history)
hpsweep_folder(sweep/schedule USES sweep/history)
hpsweep_folder(sweep/protocol USES sweep/history)
hpsweep_folder(sweep/study USES sweep/search sweep/schedule sweep/protocol)
hpsweep_folder(sweep/control USES sweep/study)
