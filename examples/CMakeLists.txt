function(ship_plugin name library)
  hpsweep_add_plugin(${name} ${HPSWEEP_MODULE_DIRECTORY} ${library} models/${name}.cpp)
  add_dependencies(product ${name})
endfunction()

ship_plugin(synthetic hpsweep::plugin)
if(Torch_FOUND)
  ship_plugin(mlp hpsweep::torch)
endif()
