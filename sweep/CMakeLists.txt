# These folders decide. They use no MPI, clock or thread.
hpsweep_folder(sweep/config USES core/base LIBRARIES tomlplusplus::tomlplusplus utfcpp_headers
               boost_headers)
hpsweep_folder(sweep/history USES sweep/config)
hpsweep_folder(sweep/policy/numerics USES core/base LIBRARIES eigen_headers boost_headers)
# Unoptimised Eigen is too slow even for tests, and its debug information is slow to make.
target_compile_options(hpsweep_numerics PRIVATE -O2 -g1)
hpsweep_folder(sweep/policy/forecast USES sweep/history sweep/policy/numerics)
hpsweep_folder(sweep/policy/search USES sweep/policy/forecast)
hpsweep_folder(sweep/policy/schedule USES sweep/policy/forecast)
hpsweep_folder(sweep/protocol USES sweep/history)
hpsweep_folder(sweep/policy USES sweep/policy/search sweep/policy/schedule sweep/protocol)
hpsweep_folder(sweep/study USES sweep/policy LIBRARIES boost_headers)
hpsweep_folder(sweep/analysis USES sweep/study)
hpsweep_folder(sweep/run USES sweep/protocol)
hpsweep_folder(sweep/control USES sweep/study)
