<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput>
  <record>
    <kind>Precise</kind>
    <what>
      <text>Invalid __global__ write of size 4 bytes: Access is out of bounds</text>
      <size>4</size>
    </what>
    <where>
      <func>store</func>
      <path>/src/solver/kernels.cu</path>
      <line>9</line>
      <pc>0x70</pc>
    </where>
    <hostStack>
      <saveLocation>kernel launch time</saveLocation>
      <frame>
        <func>main</func>
        <path>/src/solver/solver.cu</path>
        <line>41</line>
        <pc>0x8200</pc>
        <module>/src/solver/solver</module>
      </frame>
    </hostStack>
  </record>
  <record>
    <kind>Api</kind>
    <what>
      <text>Program hit cudaErrorLaunchFailure (error 719) due to unspecified launch failure on CUDA API call to cudaFree.</text>
      <api>cudaFree</api>
      <result>719</result>
    </what>
  </record>
  <record>
    <kind>Leak</kind>
    <what>
      <text>Leaked 1024 bytes</text>
      <address>0x7f0000000000</address>
      <size>1024</size>
    </what>
    <hostStack>
      <saveLocation>allocation time</saveLocation>
      <frame>
        <func>cudaMalloc</func>
        <pc>0x5000</pc>
        <module>/src/solver/solver</module>
      </frame>
      <frame>
        <func>main</func>
        <path>/src/solver/solver.cu</path>
        <line>38</line>
        <pc>0x8180</pc>
        <module>/src/solver/solver</module>
      </frame>
    </hostStack>
  </record>
</ComputeSanitizerOutput>
