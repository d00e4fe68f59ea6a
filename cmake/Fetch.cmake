set(HPSWEEP_MIRROR "" CACHE STRING "A folder or URL with the archives that would be downloaded")

# Sets `remedy` to the lines that install a package.
function(hpsweep_remedy module debian conda)
  set(remedy " On a cluster: module load ${module}\n On Debian or Ubuntu: apt install ${debian}\n \
With conda: conda install -c conda-forge ${conda}\n Or name its prefix in CMAKE_PREFIX_PATH." PARENT_SCOPE)
endfunction()

# hpsweep_fetch(NAME ARCHIVE URL SHA256 DEBIAN CONDA [PATTERN...])
#
# Downloads the source of a library that the system lacks, and sets `source` to its folder. ARCHIVE
# is the file's name in a mirror. With patterns, only the files that match are unpacked.
# FetchContent is not used, since its failures cannot be given a remedy.
function(hpsweep_fetch name archive url sha256 debian conda)
  string(TOUPPER FETCHCONTENT_SOURCE_DIR_${name} own_copy)
  if(${own_copy})
    set(source ${${own_copy}} PARENT_SCOPE)
    return()
  endif()

  set(folder ${PROJECT_BINARY_DIR}/fetched/${name})
  if(NOT EXISTS ${folder}/${sha256})
    if(HPSWEEP_MIRROR MATCHES "://")
      set(url ${HPSWEEP_MIRROR}/${archive})
    elseif(HPSWEEP_MIRROR)
      get_filename_component(mirror ${HPSWEEP_MIRROR} ABSOLUTE BASE_DIR ${PROJECT_SOURCE_DIR})
      string(REPLACE " " "%20" url file://${mirror}/${archive})
    endif()
    message(STATUS "${name} is not installed, so it is fetched from ${url}")
    file(REMOVE_RECURSE ${folder})
    file(DOWNLOAD ${url} ${folder}/${archive} STATUS status INACTIVITY_TIMEOUT 30 TIMEOUT 1800)
    list(POP_FRONT status code problem)
    if(code EQUAL 0)
      file(SHA256 ${folder}/${archive} found)
      set(problem "its SHA-256 is ${found}, and should be ${sha256}")
    endif()
    if(NOT code EQUAL 0 OR NOT found STREQUAL sha256)
      hpsweep_remedy(${name} ${debian} ${conda})
      message(FATAL_ERROR " hpsweep needs ${name}. It is not installed, and fetching ${url} failed: ${problem}\n"
                          "${remedy}\n Or download it elsewhere, save it as DIR/${archive}, and pass "
                          "-DHPSWEEP_MIRROR=DIR (under pip, in CMAKE_ARGS).")
    endif()
    if(ARGN)
      set(only PATTERNS ${ARGN})
    endif()
    file(ARCHIVE_EXTRACT INPUT ${folder}/${archive} DESTINATION ${folder}/source ${only})
    file(REMOVE ${folder}/${archive})
    file(TOUCH ${folder}/${sha256})
  endif()
  file(GLOB top ${folder}/source/*)
  set(source ${top} PARENT_SCOPE)
endfunction()
